#include <cub/device/device_radix_sort.cuh>

#include "tessera/ops/indexing/kernels.h"
#include "tessera/ops/indexing/scatter.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {
namespace {

struct ListIndices {
  __device__ void operator()(int64_t i) const {
    // An index that is out of range was already reported by the op that first read it. Here it gets
    // the key `rows`, which sorts last and matches no row.
    keys[i] = indices[i] >= 0 && indices[i] < rows ? indices[i] : rows;
    positions[i] = i;
  }
  Indices indices;
  int64_t rows;
  uint64_t* keys;
  int64_t* positions;
};

// Indices in ascending order, each with the position that it had. Equal ones keep their order.
struct SortedIndices {
  template <typename Visitor>
  __device__ void ForEachPositionOf(uint64_t row, const Visitor& visit) const {
    int64_t first = 0;
    for (int64_t last = count; first < last;) {
      const int64_t middle = (first + last) / 2;
      keys[middle] < row ? first = middle + 1 : last = middle;
    }
    for (; first < count && keys[first] == row; ++first) visit(positions[first]);
  }
  int64_t count;
  const uint64_t* keys;
  const int64_t* positions;
};

template <typename T>
struct SumTerms {
  __device__ void operator()(int64_t i) const {
    const int64_t slot = Walk::Divide(i, sizes.inner);
    const int64_t outer = Walk::Divide(slot, sizes.rows);
    ComputeType<T> sum = 0;
    sorted.ForEachPositionOf(slot - outer * sizes.rows, [&](int64_t position) {
      sum += from[(outer * sizes.count + position - slot) * sizes.inner + i];
    });
    to[i] = T(sum);
  }
  GatherSizes sizes;
  SortedIndices sorted;
  const T* from;
  T* to;
};

template <typename T>
struct ApplyUpdates {
  __device__ void operator()(int64_t i) const {
    const int64_t row = Walk::Divide(i, inner);
    T value = table[i];
    sorted.ForEachPositionOf(row, [&](int64_t position) {
      value = T(Combined<ComputeType<T>>(combiner, value, updates[(position - row) * inner + i]));
    });
    to[i] = value;
  }
  Combiner combiner;
  int64_t inner;
  SortedIndices sorted;
  const T* table;
  const T* updates;
  T* to;
};

// An upper bound on CUB's temporary storage, because asking CUB for the size would need a current
// CUDA context. If the bound were too low, CUB would return an error.
size_t SortBytes(int64_t count) { return 4 * count + (size_t{64} << 10); }

// Sorts input 1 in the scratch memory. Each element of a table can then find its own updates, so
// no atomics are needed.
absl::Status SortIndices(int64_t rows, const KernelContext& c, SortedIndices& sorted) {
  const int64_t count = c.input(1).size();
  auto* words = static_cast<uint64_t*>(c.scratch);
  auto* numbers = static_cast<int64_t*>(c.scratch);
  cub::DoubleBuffer<uint64_t> keys(words, words + count);
  cub::DoubleBuffer<int64_t> positions(numbers + 2 * count, numbers + 3 * count);
  absl::Status status = Each::Run(
      c, count, 0, ListIndices{Indices(c.input(1)), rows, keys.Current(), positions.Current()});
  size_t sort_bytes = SortBytes(count);
  status.Update(LaunchStatus(cub::DeviceRadixSort::SortPairs(
      words + 4 * count, sort_bytes, keys, positions, count, 0, 64 - __builtin_clzll(rows),
      static_cast<cudaStream_t>(c.cuda.stream))));
  sorted = {count, keys.Current(), positions.Current()};
  return status;
}

}  // namespace

absl::Status Gather(Target, int axis, const KernelContext& context) {
  return RunGather<Each>(axis, context);
}

absl::Status OneHot(Target, int axis, const KernelContext& context) {
  return RunOneHot<Each>(axis, context);
}

size_t ScatterSumScratch(Target, const KernelContext& context) {
  const int64_t count = context.input(1).size();
  return 4 * count * sizeof(int64_t) + SortBytes(count);
}

absl::Status ScatterSum(Target, int axis, const KernelContext& c) {
  const GatherSizes sizes(c.output().shape, c.input(1), axis);
  SortedIndices sorted;
  absl::Status status = SortIndices(sizes.rows, c, sorted);
  if (!status.ok()) return status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    status = Each::Run(c, c.output().size(), 0,
                       SumTerms<T>{sizes, sorted, c.input(0).as<T>(), c.output().as<T>()});
  });
  return status;
}

absl::Status Offsets(Target, const OffsetRule& rule, const KernelContext& context) {
  return Each::Run(context, context.output().size(), 0, ComputeOffsets(rule, context));
}

absl::Status WriteSlice(Target, const KernelContext& context) { return RunWriteBox<Each>(context); }

size_t ScatterRowsScratch(Target target, const KernelContext& context) {
  return ScatterSumScratch(target, context);
}

absl::Status ScatterRows(Target, Combiner combiner, const KernelContext& c) {
  const TensorView& table = c.input(0);
  SortedIndices sorted;
  absl::Status status = SortIndices(table.shape[0], c, sorted);
  if (!status.ok()) return status;
  VisitDType<kEveryType>(table.dtype, [&]<typename T>(T) {
    status = Each::Run(c, table.size(), 0,
                       ApplyUpdates<T>{combiner, table.shape[1], sorted, table.as<T>(),
                                       c.input(2).as<T>(), c.output().as<T>()});
  });
  return status;
}

}  // namespace tessera::internal::cuda
