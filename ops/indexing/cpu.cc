#include <algorithm>
#include <cstring>

#include "tessera/ops/indexing/kernels.h"
#include "tessera/ops/support/cpu_each.h"

namespace tessera::internal::cpu {
namespace {

// Gathers with one memcpy for each row. Returns false, having done nothing, if the rows are shorter
// than a cache line or the output is empty.
bool GatherLongRows(int axis, const KernelContext& c) {
  const Indices indices(c.input(1));
  const GatherSizes sizes(c.input(0).shape, c.input(1), axis);
  const auto bytes = static_cast<int64_t>(sizes.inner * SizeOf(c.output().dtype));
  if (bytes < 64 || c.output().size() == 0) return false;
  c.ParallelFor(sizes.outer * sizes.count, 1 + 2 * kGrain / bytes, [&](int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      const int64_t row = indices[slot % sizes.count];
      char* to = c.output().as<char>() + slot * bytes;
      if (row >= 0 && row < sizes.rows) {
        std::memcpy(to, c.input(0).as<char>() + (slot / sizes.count * sizes.rows + row) * bytes,
                    bytes);
      } else {
        std::memset(to, 0, bytes);
        c.fault.Report(row, sizes.rows);
      }
    }
  });
  return true;
}

}  // namespace

absl::Status Gather(Target, int axis, const KernelContext& context) {
  return GatherLongRows(axis, context) ? absl::OkStatus() : RunGather<Each>(axis, context);
}

absl::Status OneHot(Target, int axis, const KernelContext& context) {
  return RunOneHot<Each>(axis, context);
}

size_t ScatterSumScratch(Target, const KernelContext& context) {
  return SizeOf(context.output().dtype) == 2 ? context.output().size() * sizeof(float) : 0;
}

absl::Status ScatterSum(Target, int axis, const KernelContext& context) {
  const TensorView& table = context.output();
  const Indices indices(context.input(1));
  const GatherSizes sizes(table.shape, context.input(1), axis);
  VisitDType<kFloatingTypes>(table.dtype, [&]<typename T>(T) {
    auto* sums = static_cast<ComputeType<T>*>(kIsHalf<T> ? context.scratch : table.data);
    // Each thread owns some rows of the table, and looks through all indices for them.
    const int64_t grain = 1 + kGrain * sizes.rows / (1 + sizes.count * sizes.inner);
    context.ParallelFor(sizes.outer * sizes.rows, grain, [&](int64_t begin, int64_t end) {
      std::fill(sums + begin * sizes.inner, sums + end * sizes.inner, 0);
      for (int64_t outer = begin / sizes.rows; outer * sizes.rows < end; ++outer) {
        for (int64_t j = 0; j < sizes.count; ++j) {
          const int64_t row = outer * sizes.rows + indices[j];
          if (indices[j] < 0 || indices[j] >= sizes.rows || row < begin || row >= end) continue;
          const T* from = context.input(0).as<T>() + (outer * sizes.count + j) * sizes.inner;
          for (int64_t i = 0; i < sizes.inner; ++i) sums[row * sizes.inner + i] += from[i];
        }
      }
      if constexpr (kIsHalf<T>) {
        for (int64_t i = begin * sizes.inner; i < end * sizes.inner; ++i)
          table.as<T>()[i] = T(sums[i]);
      }
    });
  });
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
