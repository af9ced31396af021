#include "tessera/ops/composite/compose.h"

#include <algorithm>
#include <numeric>

#include "tessera/runtime/execution/placer.h"

namespace tessera::internal {

Tensor Compose(std::string_view name, Inputs inputs,
               absl::FunctionRef<absl::StatusOr<Tensor>()> body) {
  Device* const device = DeviceFor(inputs);
  const auto is_bad = [](const Tensor* input) { return input->is_null() || IsFailed(*input); };
  if (device == nullptr || std::ranges::any_of(inputs, is_bad)) {
    return Reject(name, inputs, Invalid("it got no tensor. Give it one at least."));
  }
  std::optional<OnDevice> input_device_scope;
  if (this_thread.scope == nullptr || this_thread.scope->device != device) {
    input_device_scope.emplace(device);
  }
  absl::StatusOr<Tensor> result = body();
  return result.ok() ? *std::move(result) : Reject(name, inputs, result.status());
}

absl::Status CheckDType(const Tensor& x, DTypeSet allowed) {
  if (allowed.contains(x.dtype())) return absl::OkStatus();
  return Invalid("it does not take ", DTypeName(x.dtype()), ". Cast to one of ", allowed.ToString(),
                 ".");
}

absl::StatusOr<Ints> Repeated(std::string_view name, const Ints& list, int64_t count,
                              int64_t least) {
  // Products of two such numbers cannot overflow.
  constexpr int64_t kMost = INT32_MAX;
  if (list.size() != 1 && std::ssize(list) != count) {
    return Invalid(name, " has ", list.size(), " numbers. Give ", count, ", or one for all axes.");
  }
  for (const int64_t number : list) {
    if (number < least || number > kMost) {
      return Invalid(name, " holds ", number, ". Give numbers from ", least, " to ", kMost, ".");
    }
  }
  return list.size() == 1 ? Ints(count, list[0]) : list;
}

Tensor Reshaped(const Tensor& x, const Ints& dims) {
  return std::ranges::equal(x.shape().dims(), dims) ? x : Reshape(x, dims);
}

Tensor Permuted(const Tensor& x, const Ints& permutation) {
  Ints dims;
  Ints long_axes;
  for (const int64_t axis : permutation) {
    dims.push_back(x.shape()[axis]);
    if (dims.back() != 1) long_axes.push_back(axis);
  }
  return std::ranges::is_sorted(long_axes) ? Reshaped(x, dims) : Transpose(x, permutation);
}

Tensor MoveAxis(const Tensor& x, int from, int to) {
  if (IsFailed(x)) return x;
  Ints order(x.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Permuted(x, order);
}

Tensor Narrow(const Tensor& x, int axis, int64_t begin, int64_t count) {
  if (IsFailed(x) || (begin == 0 && count == x.shape()[axis])) return x;
  Ints corner(x.shape().rank(), 0);
  Ints size = DimsOf(x.shape());
  corner[axis] = begin;
  size[axis] = count;
  return Slice(x, corner, size);
}

Tensor AlongAxis(const Tensor& vector, int axis, int rank) {
  Ints dims(rank - axis, 1);
  dims[0] = vector.shape().num_elements();
  return Reshaped(vector, dims);
}

}  // namespace tessera::internal
