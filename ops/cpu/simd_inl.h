// Vector helpers, compiled once for each instruction set. The guard toggles, as Highway's do.
#if defined(TESSERA_OPS_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_OPS_CPU_SIMD_INL_H
#undef TESSERA_OPS_CPU_SIMD_INL_H
#else
#define TESSERA_OPS_CPU_SIMD_INL_H
#endif

#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "tessera/runtime/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<ComputeType<T>>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

// Loads `count` elements, at most kLanes. The other lanes get `rest`.
template <typename T>
HWY_INLINE Vec<T> LoadSome(const T* from, int64_t count, ComputeType<T> rest = 0) {
  const Tag<T> d;
  if constexpr (kIsHalf<T>) {
    float wide[kLanes<T>];
    for (int64_t i = 0; i < kLanes<T>; ++i) wide[i] = i < count ? float{from[i]} : rest;
    return hn::LoadU(d, wide);
  } else {
    return count == kLanes<T> ? hn::LoadU(d, from) : hn::LoadNOr(hn::Set(d, rest), d, from, count);
  }
}

template <typename T>
HWY_INLINE void StoreSome(Vec<T> v, T* to, int64_t count) {
  const Tag<T> d;
  if constexpr (kIsHalf<T>) {
    float wide[kLanes<T>];
    hn::StoreU(v, d, wide);
    for (int64_t i = 0; i < count; ++i) to[i] = T(wide[i]);
  } else {
    count == kLanes<T> ? hn::StoreU(v, d, to) : hn::StoreN(v, d, to, count);
  }
}

// Calls `visit(position, count)` for each vector of [0, size). Only the last may be short.
template <typename T, typename Visitor>
HWY_INLINE void ForEachVector(int64_t size, const Visitor& visit) {
  int64_t i = 0;
  for (; i + kLanes<T> <= size; i += kLanes<T>) visit(i, kLanes<T>);
  if (i < size) visit(i, size - i);
}

// Highway's functions hold on finite ranges only. These add the edges.

template <typename D, typename V>
HWY_INLINE V FullExp(D d, V x) {
  const V overflow = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 89 : 710);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Min(x, overflow)));
}

template <typename D, typename V>
HWY_INLINE V FullLog(D d, V x) {
  const V edge = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)),
                                hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::NaN(d), x));
  return hn::IfThenElse(hn::And(hn::Gt(x, hn::Zero(d)), hn::IsFinite(x)), hn::Log(d, x), edge);
}

template <typename D, typename V>
HWY_INLINE V FullTanh(D d, V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
}

// Horner's rule, from the highest power down.
template <typename D, typename V, size_t kCount>
HWY_INLINE V Polynomial(D d, V x, const float (&coefficients)[kCount]) {
  V sum = hn::Set(d, coefficients[0]);
  for (size_t i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, hn::Set(d, coefficients[i]));
  return sum;
}

// A minimax fit on [0, 3.925], with a relative error of 2e-8 before rounding. Beyond, it is 1.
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

// For x at most 0, in half the steps of FullExp. What would be subnormal is 0.
template <typename D, typename V>
HWY_INLINE V ExpOfShifted(D d, V x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return FullExp(d, x);
  } else {
    // Adding this leaves round(x / ln 2), with float's exponent bias, in the lowest bits.
    const V shifter = hn::Set(d, 0x1.8p23f + 127);
    const V biased = hn::MulAdd(x, hn::Set(d, static_cast<float>(M_LOG2E)), shifter);
    const V k = hn::Sub(biased, shifter);
    const V rest =
        hn::MulAdd(k, hn::Set(d, 2.12194440e-4f), hn::MulAdd(k, hn::Set(d, -0.693359375f), x));
    const V series = Polynomial(d, rest,
                                {8.261534013e-03f, 4.189877226e-02f, 1.666811458e-01f,
                                 4.999914074e-01f, 9.999995315e-01f, 1});
    const V power =
        hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
    return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -87.3f)), hn::Mul(series, power));
  }
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
