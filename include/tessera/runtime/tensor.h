#pragma once

#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tessera/internal/forward.h"
#include "tessera/runtime/dtype.h"
#include "tessera/runtime/shape.h"

#pragma GCC visibility push(default)
namespace tessera {

class Context;

// An immutable array on one logical device, or the error that prevented it. Copies share storage.
// Const methods are thread-safe. A tensor may outlive its Context: it can then still be read, but
// ops on it fail.
class [[nodiscard]] Tensor {
 public:
  // A null tensor, which fails any op and any read.
  Tensor() = default;
  Tensor(const Tensor& other) : state_(other.state_) {
    if (state_ != nullptr) internal::Retain(state_);
  }
  Tensor(Tensor&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Tensor() {
    if (state_ != nullptr) internal::Release(state_);
  }

  // These never wait. An op that failed before its shape was known gives a tensor with the dtype
  // and shape of a float32 scalar.
  bool is_null() const { return state_ == nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  // "/device:GPU:0", or empty if the op could not be placed.
  std::string_view device() const;
  // OK only means that no failure is known yet.
  absl::Status status() const;
  // Whether the value has been computed, or has failed.
  bool IsReady() const;

  // Waits for the value, and for the work queued on its device before this call.
  absl::Status Wait() const;
  // Returns without waiting, and calls `done` with the outcome once the value is ready or has
  // failed. `done` runs on a thread of the tensor's device, and must not throw. If the tensor has
  // no device, `done` runs at once on the calling thread.
  void OnReady(std::function<void(absl::Status)> done) const;

  // These wait for the value, then copy it to the host. They fail if the tensor has failed, or if T
  // is not the element type. Item also fails unless there is exactly one element.
  template <Element T>
  absl::StatusOr<std::vector<T>> ToVector() const;
  template <Element T>
  absl::StatusOr<T> Item() const;
  // Like ToVector, but into `to`. `bytes` must be the tensor's size in bytes.
  absl::Status CopyToHost(DType dtype, void* to, size_t bytes) const;

  // Returns a copy on the device with that name or label, or this tensor if it is there already. A
  // copy to a CPU waits for the value, unless the value is waiting for a collective's peers. An
  // error gives a failed tensor.
  Tensor To(std::string_view device) const;

  // The dtype, shape, device and values, with long axes cut short. Waits for the values.
  std::string ToString() const;

 private:
  friend struct internal::Access;
  explicit Tensor(internal::TensorImpl* adopted) : state_(adopted) {}
  absl::StatusOr<size_t> CheckRead(DType dtype) const;

  internal::TensorImpl* state_ = nullptr;
};

std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

// The argument of Constant: a scalar, a braced list, a vector or a span. It borrows the values, so
// use it only as a temporary.
class HostValues {
 public:
  template <Element T>
  HostValues(const T& scalar) : state_{*kDTypeOf<T>, &scalar, 1, true} {}
  template <Element T>
  HostValues(absl::Span<const T> values) : HostValues(*kDTypeOf<T>, values.data(), values.size()) {}
  template <Element T>
  HostValues(const std::initializer_list<T>& values) : HostValues(absl::Span<const T>(values)) {}
  template <Element T>
  HostValues(const std::vector<T>& values) : HostValues(absl::Span<const T>(values)) {}
  HostValues(const std::vector<bool>& values);
  HostValues(DType dtype, const void* data, size_t count) : state_{dtype, data, count, false} {}
  HostValues(const HostValues&) = delete;

 private:
  friend struct internal::Access;

  std::vector<uint8_t> unpacked_;
  const struct {
    DType dtype;
    const void* data;
    size_t count;
    bool is_scalar;
  } state_;
};

// Copies host values to the device of the current DeviceScope. Without a shape, a list is a vector.
Tensor Constant(const HostValues& values);
Tensor Constant(const HostValues& values, const Shape& shape);
// Outside any scope, these use the context's first GPU, or else its first CPU.
Tensor Constant(Context& context, const HostValues& values);
Tensor Constant(Context& context, const HostValues& values, const Shape& shape);

template <Element T>
absl::StatusOr<std::vector<T>> Tensor::ToVector() const {
  const absl::StatusOr<size_t> count = CheckRead(*kDTypeOf<T>);
  if (!count.ok()) return count.status();
  std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values(*count);
  const absl::Status status = CopyToHost(*kDTypeOf<T>, values.data(), *count * sizeof(T));
  if (!status.ok()) return status;
  if constexpr (std::is_same_v<T, bool>) {
    return std::vector<bool>(values.begin(), values.end());
  } else {
    return values;
  }
}

template <Element T>
absl::StatusOr<T> Tensor::Item() const {
  T value{};
  const absl::Status status = CopyToHost(*kDTypeOf<T>, &value, sizeof(value));
  if (!status.ok()) return status;
  return value;
}

}  // namespace tessera
#pragma GCC visibility pop
