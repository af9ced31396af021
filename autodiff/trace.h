// One run of a Function's body, as a graph whose states are variables.
#pragma once

#include <memory>
#include <vector>

#include "tessera/autodiff/assumptions.h"
#include "tessera/autodiff/variable_state.h"
#include "tessera/base/fork.h"
#include "tessera/graph/executable/executable.h"
#include "tessera/internal/function_cache.h"

namespace tessera::internal {

// What a Tracer has found.
struct TraceParts {
  Graph graph;
  std::vector<VariableRef> variables;  // One for each state.
  std::vector<bool> has_result;        // False where the body returned a null tensor.
  Assumptions assumptions;
  bool watches_tensors = false;
};

// It is thread-safe, and keeps no variable alive.
class Trace {
 public:
  // The tracer and the tensors that the body returned must be gone by now.
  explicit Trace(TraceParts parts);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  // Whether the body would now do something else. That is for good.
  bool IsStale() const;
  bool SuitsThisThread() const { return assumptions_.HoldOnThisThread(); }
  // Each stand-in was a tensor of its own. A tape in the body can tell if these are not.
  bool SuitsArguments(absl::Span<const Tensor> arguments) const;
  std::vector<Device*> DevicesOfConstants() const;
  // Whether dropping it would free a constant.
  bool HoldsMemoryAlone() const;

  // Returns false if one of them is gone.
  bool GetVariables(std::vector<VariableRef>& variables) const;
  // Sets the result's `tensors`, or its `failed`. It is atomic for the variables.
  void Run(absl::Span<const Tensor> arguments, absl::Span<const VariableRef> variables,
           FlatResult& result) const;

 private:
  std::shared_ptr<Failure> RunLocked(absl::Span<const Tensor> arguments,
                                     absl::Span<const VariableRef> variables,
                                     absl::Span<Tensor* const> states,
                                     std::vector<Tensor>& outputs) const;

  const ProcessStamp process_;
  const std::shared_ptr<const Graph> graph_;
  const Assumptions assumptions_;
  const std::vector<bool> has_result_;
  const bool watches_tensors_;
  std::vector<std::weak_ptr<VariableState>> variables_;
  std::vector<size_t> lock_order_;
  // The constants that the app held when the body returned.
  std::vector<const Tensor*> captured_;
  // A graph on one device has the first of these, and any other the second.
  std::shared_ptr<Executable> executable_;
  std::shared_ptr<const Graph> segmented_;
};

}  // namespace tessera::internal
