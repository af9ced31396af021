// The part of Function that does not depend on its signature. Not for apps.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tessera/autodiff/variable.h"

#pragma GCC visibility push(default)
namespace tessera::internal {

// A call's nested arguments, flattened by kind.
struct FlatArguments {
  std::vector<Tensor> tensors;
  std::vector<Variable> variables;
  std::string values;  // The bytes of every other argument.
};

// A nested result, split into its tensors and everything else.
struct FlatResult {
  std::vector<Tensor> tensors;
  std::any structure;  // The result, with null tensors in their places.
  // Set by tracing the body, if a replay could not reproduce what the body did.
  absl::Status refusal;
  // Set if the call failed. This failed tensor then replaces every tensor of the result.
  Tensor failed;
};

class FunctionCache {
 public:
  // Calls the function with other tensors in place of the arguments' own.
  using Body = absl::FunctionRef<FlatResult(const std::vector<Tensor>&)>;

  explicit FunctionCache(size_t capacity);
  ~FunctionCache();

  // Returns nothing if the caller must run the body itself, on the arguments as they are.
  std::optional<FlatResult> Call(FlatArguments arguments, Body body);
  int64_t trace_count() const;
  void Clear();

 private:
  class [[gnu::visibility("hidden")]] Traces;
  const std::shared_ptr<Traces> traces_;
};

}  // namespace tessera::internal
#pragma GCC visibility pop
