// Elementary functions of vectors. This header is included once for each instruction set, so it
// uses Highway's toggling include guard.
#if defined(TESSERA_OPS_SUPPORT_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_OPS_SUPPORT_CPU_MATH_INL_H
#undef TESSERA_OPS_SUPPORT_CPU_MATH_INL_H
#else
#define TESSERA_OPS_SUPPORT_CPU_MATH_INL_H
#endif

#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "tessera/ops/support/cpu_simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

// Horner's rule, from the highest power down.
template <typename D, typename V, size_t kCount>
HWY_INLINE V Polynomial(D d, V x, const float (&coefficients)[kCount]) {
  V sum = hn::Set(d, coefficients[0]);
  for (size_t i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, hn::Set(d, coefficients[i]));
  return sum;
}

// Adding this constant rounds a small float to an integer, and leaves that integer plus float's
// exponent bias (127) in the low bits of the sum.
inline constexpr float kRoundingMagic = 0x1.8p23f + 127;

// Range reduction: writes x as k ln 2 + rest for an integer k, and returns `rest`. The low bits of
// `biased` receive k plus float's exponent bias.
template <typename D, typename V>
HWY_INLINE V ReduceByLn2(D d, V x, V& biased) {
  const V shifter = hn::Set(d, kRoundingMagic);
  biased = hn::MulAdd(x, hn::Set(d, static_cast<float>(M_LOG2E)), shifter);
  const V k = hn::Sub(biased, shifter);
  return hn::MulAdd(k, hn::Set(d, 2.12194440e-4f), hn::MulAdd(k, hn::Set(d, -0.693359375f), x));
}

template <typename D, typename V>
HWY_INLINE V PowerOfTwo(D d, V biased) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
}

// Returns x * 2^k, even when 2^k is not a normal float. That case arises for results that are
// subnormal or near overflow.
template <typename D, typename V>
HWY_INLINE V TimesPowerOfTwo(D d, V x, V biased) {
#if HWY_TARGET <= HWY_AVX3
  return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, hn::Sub(biased, hn::Set(d, kRoundingMagic)).raw)};
#else
  const hn::RebindToUnsigned<D> bits;
  const auto both = hn::Add(hn::BitCast(bits, biased), hn::Set(bits, 127));
  const auto half = hn::ShiftRight<1>(both);
  return hn::Mul(hn::Mul(x, hn::BitCast(d, hn::ShiftLeft<23>(half))),
                 hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(both, half))));
#endif
}

// A minimax fit of (exp(x) - 1 - x) / x^2 over the range that ReduceByLn2 returns.
inline constexpr float kExpTail[] = {1.388251811e-03f, 8.366538285e-03f, 4.166720043e-02f,
                                     1.666654349e-01f, 4.999999815e-01f};

// The Full* functions accept any input. Highway's own versions are valid on finite ranges only, and
// for float they take twice as many steps.
template <typename D, typename V>
HWY_INLINE V FullExp(D d, V x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Min(x, hn::Set(d, 710))));
  } else {
    // On x86, Min and Max give their second operand if that is NaN.
    V biased;
    const V rest = ReduceByLn2(d, hn::Max(hn::Set(d, -104), hn::Min(hn::Set(d, 89), x)), biased);
    const V series = hn::MulAdd(hn::MulAdd(Polynomial(d, rest, kExpTail), rest, hn::Set(d, 1)),
                                rest, hn::Set(d, 1));
    return TimesPowerOfTwo(d, series, biased);
  }
}

// exp(x) for x <= 0, in fewer steps than FullExp. A float result that would be subnormal is 0.
template <typename D, typename V>
HWY_INLINE V ExpOfShifted(D d, V x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return FullExp(d, x);
  } else {
    V biased;
    const V series = Polynomial(d, ReduceByLn2(d, x, biased),
                                {8.261534013e-03f, 4.189877226e-02f, 1.666811458e-01f,
                                 4.999914074e-01f, 9.999995315e-01f, 1});
    return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -87.3f)),
                              hn::Mul(series, PowerOfTwo(d, biased)));
  }
}

template <typename D, typename V>
HWY_INLINE V FullLog(D d, V x) {
  const V edge = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)),
                                hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::NaN(d), x));
  return hn::IfThenElse(hn::And(hn::Gt(x, hn::Zero(d)), hn::IsFinite(x)), hn::Log(d, x), edge);
}

// For float, tanh|x| is computed as m / (m + 2) with m = exp(2|x|) - 1, which stays precise near 0.
template <typename D, typename V>
HWY_INLINE V FullTanh(D d, V x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
  } else {
    V biased;
    const V rest = ReduceByLn2(d, hn::Min(hn::Set(d, 20), hn::Abs(hn::Add(x, x))), biased);
    const V above_one = hn::MulAdd(Polynomial(d, rest, kExpTail), hn::Mul(rest, rest), rest);
    const V power = PowerOfTwo(d, biased);
    const V m = hn::MulAdd(power, above_one, hn::Sub(power, hn::Set(d, 1)));
    return hn::CopySignToAbs(hn::Div(m, hn::Add(m, hn::Set(d, 2))), x);
  }
}

// A minimax fit on [0, 3.925], with a relative error of 2e-8 before rounding. For a larger |x|, the
// result is 1 with the sign of x.
template <typename D, typename V>
HWY_INLINE V FloatErf(D d, V x) {
  const V square = hn::Mul(x, x);
  const V above = Polynomial(d, square,
                             {2.046022800e-06f, 2.848446365e-04f, 3.772590912e-03f,
                              5.276942486e-02f, 1.905946820e-01f, 1.128379146f});
  const V below = Polynomial(d, square,
                             {3.804778459e-05f, 1.163868006e-03f, 1.498327952e-02f,
                              1.141831083e-01f, 5.022428694e-01f, 1});
  return hn::IfThenElse(hn::Gt(square, hn::Set(d, 3.925f * 3.925f)), hn::CopySign(hn::Set(d, 1), x),
                        hn::Div(hn::Mul(above, x), below));
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
