// This product reads each weight once, so memory bounds it. A core fetches faster from several
// distant addresses than from one, and oneDNN reads neighbouring rows. These loops therefore cut
// the stored matrix into bands of rows, and read a row of each band at a time.
#include "tessera/ops/matmul/cpu_one_row.h"

#include <algorithm>

#include "tessera/ops/support/cpu_dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/ops/matmul/cpu_one_row.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "tessera/ops/support/cpu_simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

constexpr int kBands = 8;

// Adds kRows stored rows of b to c, each times its element of a. They are `step` rows apart.
template <int kRows>
HWY_INLINE void AddScaledRows(const Gemm<float>& gemm, int64_t first, int64_t step) {
  const Tag<float> d;
  const float* rows[kRows];
  Vec<float> factors[kRows];
  for (int i = 0; i < kRows; ++i) {
    rows[i] = gemm.b.data + (first + i * step) * gemm.b.pitch;
    factors[i] = hn::Set(d, gemm.a.data[first + i * step]);
  }
  float* const c = gemm.c.data;
  ForEachVector<float>(gemm.n, [&](int64_t at, int64_t count) HWY_ATTR {
    Vec<float> sum = hn::Zero(d);
    for (int i = 0; i < kRows; ++i) {
      sum = hn::MulAdd(factors[i], LoadPartial(rows[i] + at, count), sum);
    }
    StorePartial(hn::Add(LoadPartial(c + at, count), sum), c + at, count);
  });
}

// Sets kRows elements of c to the dot products of a with stored rows of b, `step` rows apart.
template <int kRows>
HWY_INLINE void DotWithRows(const Gemm<float>& gemm, int64_t first, int64_t step) {
  const Tag<float> d;
  const float* rows[kRows];
  Vec<float> sums[kRows];
  for (int i = 0; i < kRows; ++i) {
    rows[i] = gemm.b.data + (first + i * step) * gemm.b.pitch;
    sums[i] = hn::Zero(d);
  }
  ForEachVector<float>(gemm.k, [&](int64_t at, int64_t count) HWY_ATTR {
    const Vec<float> factors = LoadPartial(gemm.a.data + at, count);
    for (int i = 0; i < kRows; ++i) {
      sums[i] = hn::MulAdd(factors, LoadPartial(rows[i] + at, count), sums[i]);
    }
  });
  for (int i = 0; i < kRows; ++i) gemm.c.data[first + i * step] = hn::ReduceSum(d, sums[i]);
}

HWY_FLATTEN void MultiplyOneRowOnTarget(const Gemm<float>& gemm) {
  const int64_t stored_rows = gemm.b.transposed ? gemm.n : gemm.k;
  const int64_t band = stored_rows / kBands;
  if (gemm.b.transposed) {
    for (int64_t row = 0; row < band; ++row) DotWithRows<kBands>(gemm, row, band);
    for (int64_t row = band * kBands; row < stored_rows; ++row) DotWithRows<1>(gemm, row, 0);
    return;
  }
  std::fill_n(gemm.c.data, gemm.n, 0.0F);
  for (int64_t row = 0; row < band; ++row) AddScaledRows<kBands>(gemm, row, band);
  for (int64_t row = band * kBands; row < stored_rows; ++row) AddScaledRows<1>(gemm, row, 0);
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::internal::cpu {

void MultiplyOneRow(const Gemm<float>& gemm) { TESSERA_BEST(MultiplyOneRowOnTarget)(gemm); }

}  // namespace tessera::internal::cpu
#endif
