// Helpers for composite functions, which are made of other ops. Tapes and traces record only those
// underlying ops.
#pragma once

#include "absl/functional/function_ref.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {

// Calls `body`, unless an input is null or has failed. An error from `body` becomes a failed tensor
// that names the call `name`. Tensors that `body` creates are placed on the device where an op on
// `inputs` would run.
Tensor Compose(std::string_view name, Inputs inputs,
               absl::FunctionRef<absl::StatusOr<Tensor>()> body);

absl::Status CheckDType(const Tensor& x, DTypeSet allowed);
// Returns `count` numbers: `list` itself, or its only number repeated. Fails for any other length,
// or for a number outside [least, INT32_MAX]. Errors call the list `name`.
absl::StatusOr<Ints> Repeated(std::string_view name, const Ints& list, int64_t count,
                              int64_t least);

// These return `x` itself, without running an op, when the result would be the same.
Tensor Reshaped(const Tensor& x, const Ints& dims);
Tensor Permuted(const Tensor& x, const Ints& permutation);
Tensor MoveAxis(const Tensor& x, int from, int to);
// `count` elements from `begin` on, along one axis.
Tensor Narrow(const Tensor& x, int axis, int64_t begin, int64_t count);
// Reshapes `vector` so that it broadcasts along `axis` of a tensor of rank `rank`.
Tensor AlongAxis(const Tensor& vector, int axis, int rank);

}  // namespace tessera::internal
