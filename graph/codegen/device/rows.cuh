// Ops on a row that is held in the registers of kThreads threads: one thread, a warp, or the whole
// block. Only the first `count` of a thread's elements belong to the row.
#pragma once

#include "tessera/graph/codegen/device/operands.cuh"
#include "tessera/ops/rows/layer_norm.h"

namespace tessera::internal::generated {

// Reduces `value` across the row's threads. Every thread gets the same result.
template <int kThreads, typename F, typename Merge>
F AcrossThreads(F value, const Merge& merge) {
#pragma unroll
  for (int distance = Least(kThreads, kWarp) / 2; distance > 0; distance /= 2) {
    value = merge(value, ShuffleXor(value, distance));
  }
  if constexpr (kThreads > kWarp) {
    __shared__ F partials[kThreads / kWarp];
    __syncthreads();  // An earlier call may still be reading.
    if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = value;
    __syncthreads();
    value = partials[0];
#pragma unroll
    for (int i = 1; i < kThreads / kWarp; ++i) value = merge(value, partials[i]);
  }
  return value;
}

template <int kThreads, typename T, int kHeld, typename Term>
auto SumOf(const Pack<T, kHeld>& x, int count, const Term& term) {
  // Four partial sums are more accurate than one long sum, and their additions can overlap.
  decltype(term(C<T>())) sums[4] = {};
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (i < count) sums[i % 4] += term(C<T>(x.at[i]));
  }
  const auto sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return AcrossThreads<kThreads>(sum, [](auto a, auto b) { return a + b; });
}

// Returns the sum divided by `divisor`. A float sum can overflow even though the result fits, so a
// sum that is not finite is computed again in double.
template <int kThreads, typename T, int kHeld>
T RowSum(const Pack<T, kHeld>& x, int count, int divisor) {
  const C<T> sum = SumOf<kThreads>(x, count, [](C<T> v) { return v; });
  if (std::isfinite(sum)) return T(sum / divisor);
  return T(C<T>(SumOf<kThreads>(x, count, [](double v) { return v; }) / divisor));
}

// Returns the row's maximum or minimum, or NaN if any element is NaN.
template <int kThreads, bool kMax, typename T, int kHeld>
T RowExtreme(const Pack<T, kHeld>& x, int count) {
  const auto merge = [](C<T> a, C<T> b) { return (kMax ? a > b : a < b) | IsNan(a) ? a : b; };
  C<T> best = kMax ? MinusInfinity() : -MinusInfinity();
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (i < count) best = merge(best, C<T>(x.at[i]));
  }
  return T(AcrossThreads<kThreads>(best, merge));
}

template <int kThreads, typename T, int kHeld>
Pack<T, kHeld> RowSoftmax(Pack<T, kHeld> x, int count) {
  using F = C<T>;
  const F largest = RowExtreme<kThreads, true>(x, count);
  const auto weight = [&](F v) { return std::exp(v - largest); };
  const F factor = 1 / SumOf<kThreads>(x, count, weight);
#pragma unroll
  for (T& element : x.at) element = T(weight(element) * factor);
  return x;
}

// layer_norm.h explains the steps.
template <int kThreads, typename T, int kHeld>
Pack<T, kHeld> RowLayerNorm(Pack<T, kHeld> x, int count, const Pack<T, kHeld>& scale,
                            const Pack<T, kHeld>& offset, int length, double epsilon) {
  using F = C<T>;
  const F own_first = threadIdx.x % kThreads == 0 ? F(x.at[0]) : F(0);
  const F first = AcrossThreads<kThreads>(own_first, [](F a, F b) { return a + b; });
  F rescale = 1;
  F added = F(epsilon);
  F mean = 0;
  F spread = 0;
  const auto shift = [&](F v) { return std::fma(v, rescale, -first * rescale); };
  const auto square = [&](F v) { return (shift(v) - mean) * (shift(v) - mean); };
#pragma unroll 1
  for (;;) {
    mean = SumOf<kThreads>(x, count, shift) / F(length);
    spread = SumOf<kThreads>(x, count, square) / F(length) + added;
    const F wanted = LayerNormRescale(spread, first);
    if (wanted == 1 || rescale != 1) break;
    rescale = wanted;
    added = F(epsilon * wanted * wanted);
  }
  const F factor = 1 / std::sqrt(spread);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    x.at[i] = T(std::fma((shift(x.at[i]) - mean) * factor, F(scale.at[i]), F(offset.at[i])));
  }
  return x;
}

}  // namespace tessera::internal::generated
