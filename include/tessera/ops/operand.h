// The argument types of ops that also take bare C++ numbers.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>
#include <variant>

#include "tessera/internal/forward.h"
#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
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
// and the device of the op's tensor operand. A named tensor is borrowed, and must outlive the
// Operand. A temporary is owned, and the op's result may reuse its buffer.
class Operand {
 public:
  Operand(const Tensor& tensor) : state_{.tensor = &tensor} {}
  Operand(Tensor&& temporary) : state_{std::move(temporary), &state_.owned} {}
  template <typename T>
    requires(!std::is_same_v<T, Tensor> && std::is_convertible_v<const T&, Tensor>)
  Operand(const T& source) : Operand(static_cast<Tensor>(source)) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : state_{.number = number} {}
  Operand(Operand&& other) noexcept : state_(std::move(other.state_)) {
    if (other.state_.is_temporary()) state_.tensor = &state_.owned;
  }

 private:
  friend struct internal::Access;

  struct State {
    bool is_temporary() const { return tensor == &owned; }

    Tensor owned{};
    const Tensor* tensor = nullptr;  // Null for a number.
    Scalar number = false;
  } state_;
};

}  // namespace tessera
#pragma GCC visibility pop
