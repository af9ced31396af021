// NVRTC has no standard library. This file defines the parts that the ops' arithmetic uses.
#pragma once

using int8_t = signed char;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390

namespace std {

using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::ceil, ::cos, ::cosh;
using ::erf, ::exp, ::expm1, ::floor, ::fma, ::fmod, ::isfinite, ::log, ::log1p, ::pow, ::rint;
using ::sin, ::sinh, ::sqrt, ::tan, ::tanh;

namespace numbers {
inline constexpr double inv_sqrtpi = M_2_SQRTPI / 2;
}  // namespace numbers

template <typename A, typename B>
inline constexpr bool is_same_v = false;
template <typename A>
inline constexpr bool is_same_v<A, A> = true;
template <typename T, typename... Set>
inline constexpr bool kIsAmong = (... || is_same_v<T, Set>);
template <typename T>
inline constexpr bool is_floating_point_v = kIsAmong<T, float, double>;
template <typename T>
inline constexpr bool is_integral_v = kIsAmong<T, bool, int8_t, uint8_t, int32_t, int64_t>;
template <typename T>
inline constexpr bool is_signed_v = !kIsAmong<T, bool, uint8_t>;

template <bool kCondition, typename A, typename B>
struct conditional {
  using type = A;
};
template <typename A, typename B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool kCondition, typename A, typename B>
using conditional_t = typename conditional<kCondition, A, B>::type;
template <typename T>
using make_unsigned_t =
    conditional_t<sizeof(T) == 1, uint8_t, conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <typename T>
struct numeric_limits {
  static constexpr T max() {
    if constexpr (is_same_v<T, float>) {
      return 0x1.fffffep127F;
    } else if constexpr (is_same_v<T, double>) {
      return 0x1.fffffffffffffp1023;
    } else {
      return static_cast<make_unsigned_t<T>>(-1) >> (is_signed_v<T> ? 1 : 0);
    }
  }
  static constexpr T lowest() { return is_integral_v<T> ? -max() - 1 : -max(); }
};

template <typename A, typename B>
struct pair {
  A first;
  B second;
};

struct string_view {
  constexpr string_view(const char* text = "") : text(text) {}
  constexpr bool empty() const { return *text == '\0'; }

  const char* text;
};

// Declared only: the ops' gradient functions mention it, but no generated kernel calls them.
template <typename T>
T&& move(T& value);

}  // namespace std
