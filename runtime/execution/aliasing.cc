#include "tessera/runtime/execution/aliasing.h"

#include <limits>

#include "tessera/runtime/execution/executor.h"

namespace tessera::internal {

std::optional<size_t> FindReusableInput(const OpDef& op, Views inputs, size_t index, DType dtype,
                                        const Shape& shape,
                                        absl::FunctionRef<bool(size_t)> is_expendable,
                                        absl::FunctionRef<bool(size_t, size_t)> overlap) {
  const bool elementwise = op.works_in_place && index == 0;
  const auto matches = [&](size_t i) {
    return inputs[i]->dtype == dtype && inputs[i]->shape == shape && !inputs[i]->is_host_scalar;
  };
  // An elementwise kernel reads each element just before it writes it, so a second input in the
  // same memory is safe if it is read in the same order.
  const auto clobbers_another_input = [&](size_t i) {
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (j != i && overlap(i, j) && !(elementwise && matches(j))) return true;
    }
    return false;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool declared = elementwise || (TraitsOf(op).updates_inputs && i == index);
    if (declared && matches(i) && is_expendable(i) && !clobbers_another_input(i)) return i;
  }
  return std::nullopt;
}

Tensor ReuseExpiringInput(const OpDef& op, Inputs inputs, unsigned expiring, size_t index,
                          DType dtype, const Shape& shape) {
  const ViewList views = ViewsOf(inputs);
  const auto is_expendable = [&](size_t i) {
    return i < std::numeric_limits<unsigned>::digits && (expiring >> i & 1) != 0 &&
           IsExclusive(*inputs[i]);
  };
  const auto overlap = [&](size_t i, size_t j) { return views[i]->data == views[j]->data; };
  const std::optional<size_t> reusable =
      FindReusableInput(op, views, index, dtype, shape, is_expendable, overlap);
  return reusable ? *inputs[*reusable] : Tensor();
}

}  // namespace tessera::internal
