// The argument types of ops that also take bare C++ numbers.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>
#include <variant>

#include "tessera/runtime/tensor.h"

namespace tessera {

// A C++ number that has no dtype yet.
struct Scalar {
  template <typename T>
    requires std::is_arithmetic_v<T>
  Scalar(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      value = number;
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<int64_t>(number);
    } else {
      value = static_cast<double>(number);
    }
  }

  std::variant<bool, int64_t, double> value;
};

// A tensor, a Variable or a number, as the argument of an elementwise op. A number takes the dtype
// and the device of the tensor beside it. The result may reuse the buffer of a temporary.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Tensor&& temporary) : owned_(std::move(temporary)), tensor_(&owned_) {}
  template <typename T>
    requires(!std::is_same_v<T, Tensor> && std::is_convertible_v<const T&, Tensor>)
  Operand(const T& source) : Operand(static_cast<Tensor>(source)) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}
  Operand(Operand&& other) noexcept
      : owned_(std::move(other.owned_)),
        tensor_(other.is_temporary() ? &owned_ : other.tensor_),
        number_(other.number_) {}

  // Null for a number.
  const Tensor* tensor() const { return tensor_; }
  const Scalar& number() const { return number_; }
  bool is_temporary() const { return tensor_ == &owned_; }
  // An argument lives to the end of the whole expression; its tensor need not.
  void DropTemporary() { owned_ = {}; }

 private:
  Tensor owned_;
  const Tensor* tensor_ = nullptr;
  Scalar number_ = false;
};

}  // namespace tessera
