// Decides when an op's output may overwrite an input. Eager calls and memory plans share this rule.
#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "tessera/runtime/execution/op_traits.h"

namespace tessera::internal {

// The input whose memory may also hold the op's `index`th output, if there is one.
// `is_expendable(i)` says that nothing needs input i's memory after this op. `overlap(i, j)` says
// that two inputs are in the same memory.
std::optional<size_t> FindReusableInput(const OpDef& op, Views inputs, size_t index, DType dtype,
                                        const Shape& shape,
                                        absl::FunctionRef<bool(size_t)> is_expendable,
                                        absl::FunctionRef<bool(size_t, size_t)> overlap);

// The rule for an eager call. Bit i of `expiring` says that the caller drops input i right after
// the call. Returns the tensor to write the output into, or null.
Tensor ReuseExpiringInput(const OpDef& op, Inputs inputs, unsigned expiring, size_t index,
                          DType dtype, const Shape& shape);

}  // namespace tessera::internal
