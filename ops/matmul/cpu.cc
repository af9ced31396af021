#include <algorithm>

#include "tessera/ops/libraries/onednn.h"
#include "tessera/ops/matmul/cpu_one_row.h"
#include "tessera/ops/matmul/kernels.h"
#include "tessera/ops/support/cpu_each.h"
#include "tessera/ops/support/cpu_tasks.h"
#include "tessera/ops/support/cpu_tiles.h"

namespace tessera::internal::cpu {
namespace {

// The number of multiply-adds that justifies a task on another thread.
constexpr int64_t kProductGrain = int64_t{1} << 19;

// The operands and the result of one product of the batch.
template <typename T>
struct Matrices {
  Matrices(const Product& p, int64_t index, const KernelContext& context) {
    int64_t at[2];
    p.batch.Offsets(index, at);
    a = {context.input(0).as<T>() + at[0] * p.m * p.k, p.lda(), p.transpose_a};
    b = {context.input(1).as<T>() + at[1] * p.k * p.n, p.ldb(), p.transpose_b};
    c = {context.output().as<T>() + index * p.m * p.n, p.n};
  }

  Matrix<const T> a;
  Matrix<const T> b;
  Matrix<T> c;
};

absl::Status MultiplyStripe(const Product&, const Gemm<double>& stripe) { return Multiply(stripe); }

absl::Status MultiplyStripe(const Product& whole, const Gemm<float>& stripe) {
  // Shorter rows would leave most lanes of a vector empty.
  constexpr int64_t kShortestSide = 64;
  if (whole.m > 1 || std::min(whole.n, whole.k) < kShortestSide) return Multiply(stripe);
  MultiplyOneRow(stripe);
  return absl::OkStatus();
}

// Splits each product along its longer side, until every thread has a part.
template <typename F>
absl::Status MultiplyInStripes(const Product& p, const KernelContext& context) {
  constexpr int64_t kStep = 16;
  const bool by_rows = p.m >= p.n;
  const int64_t side = by_rows ? p.m : p.n;
  const int64_t steps = (side + kStep - 1) / kStep;
  const int64_t step_work = std::min(side, kStep) * (by_rows ? p.n : p.m) * p.k;
  const int64_t count = p.batch.Count() * steps;
  int64_t grain = 1 + kProductGrain / step_work;
  // Each further part packs the shared operand again, so there are no more parts than threads.
  if (count > grain) grain = std::max(grain, count / context.threads->size());
  FirstError error;
  context.ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t index = begin / steps;
      const int64_t stop = std::min(end, (index + 1) * steps);
      const int64_t first = (begin - index * steps) * kStep;
      const int64_t length = std::min(side - first, (stop - begin) * kStep);
      const int64_t row = by_rows ? first : 0;
      const int64_t column = by_rows ? 0 : first;
      const auto [a, b, c] = Matrices<F>(p, index, context);
      const Gemm<F> stripe = {.m = by_rows ? length : p.m,
                              .n = by_rows ? p.n : length,
                              .k = p.k,
                              .a = a.From(row, 0),
                              .b = b.From(0, column),
                              .c = c.From(row, column)};
      error.Update(MultiplyStripe(p, stripe));
      begin = stop;
    }
  });
  return error.Take();
}

// Half types are converted and multiplied as float32, one tile at a time, so that the scratch
// memory does not grow with the matrices.
struct Tiling {
  static constexpr int64_t kSide = 256;

  explicit Tiling(const Product& p)
      : m(std::min(p.m, kSide)),
        n(std::min(p.n, kSide)),
        k(std::min(p.k, kSide)),
        down((p.m + m - 1) / m),
        across((p.n + n - 1) / n),
        tasks(p.batch.Count() * down * across) {}

  size_t bytes() const { return (m * k + k * n + m * n) * sizeof(float); }

  int64_t m, n, k;
  int64_t down, across;  // The tiles of one result.
  int64_t tasks;
};

template <typename T>
absl::Status MultiplyTile(const Product& p, const Tiling& tiling, int64_t task, float* scratch,
                          const KernelContext& context) {
  const auto [a, b, c] = Matrices<T>(p, task / (tiling.down * tiling.across), context);
  const int64_t row = task / tiling.across % tiling.down * tiling.m;
  const int64_t column = task % tiling.across * tiling.n;
  const int64_t m = std::min(tiling.m, p.m - row);
  const int64_t n = std::min(tiling.n, p.n - column);
  float* const wide_a = scratch;
  float* const wide_b = wide_a + tiling.m * tiling.k;
  float* const sums = wide_b + tiling.k * tiling.n;
  for (int64_t done = 0; done < p.k; done += tiling.k) {
    const int64_t k = std::min(tiling.k, p.k - done);
    TESSERA_RETURN_IF_ERROR(Multiply(Gemm<float>{.m = m,
                                                 .n = n,
                                                 .k = k,
                                                 .a = WideTile(a.From(row, done), m, k, wide_a),
                                                 .b = WideTile(b.From(done, column), k, n, wide_b),
                                                 .c = {sums, n},
                                                 .adds_to_c = done > 0}));
  }
  ConvertRows(sums, n, c.From(row, column).data, c.pitch, m, n);
  return absl::OkStatus();
}

}  // namespace

// There is no plan. Loading oneDNN here lets a missing library fail the call, not a later wait.
PlanOr PrepareMatMul(Target, const ProductParams&, const KernelContext& c, KernelPlans&) {
  if (kFloatingTypes.contains(c.output().dtype)) TESSERA_RETURN_IF_ERROR(LoadOneDnn());
  return nullptr;
}

size_t MatMulScratch(Target, const ProductParams& params, const KernelContext& c) {
  if (SizeOf(c.output().dtype) != 2) return 0;
  const Product product(params, c);
  if (!product.SuitsBlas(c.output().dtype)) return 0;
  const Tiling tiling(product);
  return ScratchForTasks(c, tiling.tasks, tiling.bytes());
}

absl::Status MatMul(Target, const ProductParams& params, const KernelContext& c) {
  const Product product(params, c);
  if (!product.SuitsBlas(c.output().dtype)) return RunPlainProduct<Each>(product, c);
  TESSERA_RETURN_IF_ERROR(LoadOneDnn());
  absl::Status status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    if constexpr (kIsHalf<T>) {
      const Tiling tiling(product);
      const bool is_light = c.output().size() <= kProductGrain / product.k;
      status =
          ForEachTask(c, tiling.tasks, tiling.bytes(), is_light, [&](int64_t task, void* room) {
            return MultiplyTile<T>(product, tiling, task, static_cast<float*>(room), c);
          });
    } else {
      status = MultiplyInStripes<T>(product, c);
    }
  });
  return status;
}

}  // namespace tessera::internal::cpu
