// Vector helpers. This header is included once for each instruction set, so it uses Highway's
// toggling include guard.
#if defined(TESSERA_OPS_SUPPORT_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TESSERA_OPS_SUPPORT_CPU_SIMD_INL_H
#undef TESSERA_OPS_SUPPORT_CPU_SIMD_INL_H
#else
#define TESSERA_OPS_SUPPORT_CPU_SIMD_INL_H
#endif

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
HWY_INLINE Vec<T> LoadPartial(const T* from, int64_t count, ComputeType<T> rest = 0) {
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
HWY_INLINE void StorePartial(Vec<T> v, T* to, int64_t count) {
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

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
