// The arithmetic of reductions.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "tessera/runtime/dtype.h"

namespace tessera::internal {

enum class Reduction { kSum, kProd, kMax, kMin, kMean, kArgMax, kArgMin };

// The accumulator type: float for a half type, and int64 for integers so that a mean does not
// overflow.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, ComputeType<T>>;

template <typename A>
inline constexpr A kHighest =
    std::is_integral_v<A> ? std::numeric_limits<A>::max() : std::numeric_limits<A>::infinity();
template <typename A>
inline constexpr A kLowest =
    std::is_integral_v<A> ? std::numeric_limits<A>::lowest() : -kHighest<A>;

struct ValueReducer {
  template <typename In>
  using Acc = Wide<In>;
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Lift(In x, int64_t /*index*/) {
    return x;
  }
};

struct SumReducer : ValueReducer {
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    return 0;
  }
  template <typename A>
  TESSERA_HOST_DEVICE static A Merge(A a, A b) {
    return a + b;
  }
};

// A float sum can overflow midway even though the final result fits. When the sum of one piece of
// the input is not finite, that piece is summed again with this reducer. The pieces' sums are
// always merged in double.
struct DoubleSumReducer : SumReducer {
  template <typename In>
  using Acc = double;
  template <typename In>
  TESSERA_HOST_DEVICE static double Lift(In x, int64_t /*index*/) {
    return ComputeType<In>{x};
  }
  template <typename In>
  TESSERA_HOST_DEVICE static double Identity() {
    return 0;
  }
};

template <typename Reducer, typename In>
inline constexpr bool kSumsInFloat =
    std::is_same_v<Reducer, SumReducer> && std::is_same_v<Wide<In>, float>;

// The type that holds one piece's result until it is merged with the other pieces' results.
template <typename Reducer, typename In>
using Partial =
    std::conditional_t<kSumsInFloat<Reducer, In>, double, typename Reducer::template Acc<In>>;

struct ProdReducer : ValueReducer {
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    return 1;
  }
  template <typename A>
  TESSERA_HOST_DEVICE static A Merge(A a, A b) {
    return a * b;
  }
};

// `fraction` times 2 to the power `exponent`.
struct Scaled {
  // Moves the fraction into a range in which the product of two cannot overflow or underflow.
  TESSERA_HOST_DEVICE Scaled Normalized() const {
    const double size = std::abs(fraction);
    if ((size > 0x1p-500 && size < 0x1p500) || size == 0 || !std::isfinite(size)) return *this;
    int shift = 0;
    const double shifted = std::frexp(fraction, &shift);
    return {shifted, exponent + shift};
  }
  TESSERA_HOST_DEVICE double ToDouble() const {
    constexpr int64_t kBeyondDouble = 4096;
    const int64_t bounded = exponent < -kBeyondDouble  ? -kBeyondDouble
                            : exponent > kBeyondDouble ? kBeyondDouble
                                                       : exponent;
    return std::ldexp(fraction, static_cast<int>(bounded));
  }

  double fraction;
  int64_t exponent;
};

// A floating-point product that tracks its exponent separately, so that intermediate products
// cannot overflow or underflow.
struct ScaledProdReducer {
  template <typename In>
  using Acc = Scaled;
  template <typename In>
  TESSERA_HOST_DEVICE static Scaled Lift(In x, int64_t /*index*/) {
    if constexpr (std::is_same_v<In, Scaled>) {
      return x;
    } else if constexpr (std::is_same_v<In, double>) {
      return Scaled{x, 0}.Normalized();
    } else {
      return {float{x}, 0};
    }
  }
  template <typename In>
  TESSERA_HOST_DEVICE static Scaled Identity() {
    return {1, 0};
  }
  TESSERA_HOST_DEVICE static Scaled Merge(Scaled a, Scaled b) {
    return Scaled{a.fraction * b.fraction, a.exponent + b.exponent}.Normalized();
  }
};

// Maximum or minimum. The result is NaN if any element is NaN.
template <bool kMax>
struct ExtremeReducer : ValueReducer {
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    return kMax ? kLowest<ComputeType<In>> : kHighest<ComputeType<In>>;
  }
  template <typename A>
  TESSERA_HOST_DEVICE static A Merge(A a, A b) {
    return (kMax ? a > b : a < b) | IsNan(a) ? a : b;
  }
};

template <typename A>
struct IndexedValue {
  A value;
  int64_t index;
};
template <typename T>
inline constexpr bool kIsIndexedValue = false;
template <typename A>
inline constexpr bool kIsIndexedValue<IndexedValue<A>> = true;

// ArgMax or ArgMin. A tie goes to the lowest index, and NaN is chosen over any number.
template <bool kMax>
struct ArgReducer {
  template <typename In>
  using Acc = std::conditional_t<kIsIndexedValue<In>, In, IndexedValue<Wide<In>>>;
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Lift(In x, int64_t index) {
    if constexpr (kIsIndexedValue<In>) {
      return x;
    } else {
      return {x, index};
    }
  }
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    using A = decltype(Acc<In>::value);
    return {kMax ? kLowest<A> : kHighest<A>, kHighest<int64_t>};
  }
  template <typename A>
  TESSERA_HOST_DEVICE static IndexedValue<A> Merge(IndexedValue<A> a, IndexedValue<A> b) {
    const bool tie = a.value == b.value || (IsNan(a.value) && IsNan(b.value));
    const bool better = (kMax ? a.value > b.value : a.value < b.value) || IsNan(a.value);
    return (tie ? a.index < b.index : better) ? a : b;
  }
};

}  // namespace tessera::internal
