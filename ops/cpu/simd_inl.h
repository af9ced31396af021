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

// For floats: formula 7.1.26 of Abramowitz and Stegun, and near 0, where that is relatively
// poor, the Taylor series.
template <typename D, typename V>
HWY_INLINE V FloatErf(D d, V x) {
  const V one = hn::Set(d, 1);
  const V size = hn::Abs(x);
  const V square = hn::Mul(x, x);
  const V t = hn::Div(one, hn::MulAdd(hn::Set(d, 0.3275911f), size, one));
  V tail = hn::Zero(d);
  for (const float c : {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f}) {
    tail = hn::Mul(hn::Add(tail, hn::Set(d, c)), t);
  }
  const V far = hn::CopySign(hn::NegMulAdd(tail, hn::Exp(d, hn::Neg(square)), one), x);
  V series = hn::Zero(d);
  for (const double c : {-1. / 1320, 1. / 216, -1. / 42, 1. / 10, -1. / 3, 1.}) {
    series = hn::MulAdd(series, square, hn::Set(d, static_cast<float>(c * M_2_SQRTPI)));
  }
  return hn::IfThenElse(hn::Ge(size, hn::Set(d, 0.5f)), far, hn::Mul(series, x));
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
