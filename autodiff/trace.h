// One run of a Function's body, as a graph whose states are variables.
#pragma once

#include <memory>
#include <vector>

#include "tessera/autodiff/assumptions.h"
#include "tessera/autodiff/variable_state.h"
#include "tessera/base/fork.h"
#include "tessera/graph/executable/update_graph.h"
#include "tessera/internal/function_cache.h"

namespace tessera::internal {

// What a Tracer has recorded, from which a Trace is made.
struct TraceParts {
  Graph graph;
  std::vector<VariableRef> variables;  // One for each state.
  std::vector<bool> has_result;        // False where the body returned a null tensor.
  Assumptions assumptions;
  bool watches_tensors = false;
};

// A recorded body that can be replayed. It is thread-safe, and keeps no variable alive.
class Trace {
 public:
  // The tracer and the tensors that the body returned must have been destroyed, so that any
  // remaining reference to a constant is known to be the app's.
  explicit Trace(TraceParts parts);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  // Whether the body would now do something other than what was recorded. A stale trace never
  // becomes valid again.
  bool IsStale() const;
  bool IsValidOnThisThread() const { return assumptions_.HoldOnThisThread(); }
  // Each argument was traced as a distinct tensor, and a tape in the body tells tensors apart by
  // identity. So if the body watches a tensor, this is false when an argument is the same tensor as
  // another argument or a captured constant.
  bool IsValidForArguments(absl::Span<const Tensor> arguments) const;
  std::vector<Device*> DevicesOfConstants() const;
  // Whether dropping this trace would free a constant.
  bool IsSoleOwnerOfAConstant() const;

  // Fills `variables` with the trace's variables. Returns false if one has been destroyed.
  bool GetVariables(std::vector<VariableRef>& variables) const;
  // Sets `result.tensors`, or on failure `result.failed`. The variables are updated atomically.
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
  // A graph on one device has `executable_`. Any other graph has `segmented_`, and may leave the
  // updates that wait for its collectives to `update_graph_`.
  std::shared_ptr<Executable> executable_;
  std::shared_ptr<const Graph> segmented_;
  std::shared_ptr<const UpdateGraph> update_graph_;
};

}  // namespace tessera::internal
