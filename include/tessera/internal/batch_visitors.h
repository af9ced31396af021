// What the training layer does with the parts of a batch. Not for apps.
#pragma once

#include <optional>
#include <string>
#include <type_traits>

#include "tessera/internal/nested.h"

namespace tessera::internal {

// Calls `on_tensor` for each tensor that is not null. If `plain` is given, the bytes of all other
// values are appended to it, for use in a trace's signature. `*plain` becomes nullopt if some value
// is neither a number nor an enum.
template <typename OnTensor>
struct BatchTensorVisitor {
  template <Is<Tensor> T>
  void Take(T& tensor) const {
    static_assert(!std::is_const_v<T>, "A batch cannot hold a const Tensor.");
    if (!tensor.is_null()) on_tensor(tensor);
    Leaf(tensor.is_null());
  }
  // A view's elements do not belong to the batch, so they are not visited.
  template <View T>
  void Take(T& view) const {
    Leaf(view);
  }

  template <typename T>
  void Leaf(const T& value) const {
    if (plain == nullptr || !plain->has_value()) return;
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      (*plain)->append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      plain->reset();
    }
  }

  const OnTensor& on_tensor;
  std::optional<std::string>* plain = nullptr;
};

template <typename Batch, typename OnTensor>
void ForEachTensorIn(Batch& batch, const OnTensor& on_tensor,
                     std::optional<std::string>* plain = nullptr) {
  const BatchTensorVisitor<OnTensor> visitor = {on_tensor, plain};
  WalkNested(batch, visitor);
}

template <typename T>
concept HasToMethod =
    !std::is_const_v<T> && requires(T value, const std::string device) { value.To(device); };

struct DeviceMover {
  template <HasToMethod T>
  void Take(T& value) const {
    if constexpr (std::is_convertible_v<decltype(value.To(device)), T>) {
      value = value.To(device);
    } else {
      value.To(device);
    }
  }
  template <View T>
    requires(!HasToMethod<T>)
  void Take(T&) const {}

  template <typename T>
  void Leaf(T&) const {
    static_assert(!std::is_same_v<T, const Tensor>, "A batch cannot hold a const Tensor.");
  }

  const std::string device;
};

}  // namespace tessera::internal
