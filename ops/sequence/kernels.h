// Kernels whose results depend on the order of the elements along an axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/walk.h"

namespace tessera::internal {

struct ScanParams {
  int64_t axis = 0;  // Counted from the start.
  bool exclusive = false;
  bool reverse = false;
  bool multiplies = false;
};

// A tensor as [outer, length, inner], with the scanned axis cut into chunks that run in parallel.
struct ScanSizes {
  ScanSizes(const Shape& shape, int64_t axis)
      : length(shape[axis]),
        inner(shape.Product(axis + 1, shape.rank())),
        chunk(std::max<int64_t>(256, static_cast<int64_t>(std::sqrt(length)))),
        chunks((length + chunk - 1) / chunk),
        tasks(shape.Product(0, axis) * chunks * inner) {}

  // Room for the total of each chunk.
  size_t scratch_bytes() const { return chunks > 1 ? tasks * sizeof(double) : 0; }

  int64_t length, inner, chunk, chunks, tasks;
};

// A scan in two passes. The first computes each chunk's total. The second scans each chunk,
// starting from the totals of the chunks before it.
template <typename T>
struct ScanChunk {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  TESSERA_HOST_DEVICE Total Combine(Total a, Total b) const { return p.multiplies ? a * b : a + b; }

  TESSERA_HOST_DEVICE void operator()(int64_t task) const {
    const int64_t slot = task / sizes.inner;
    const int64_t chunk = slot % sizes.chunks;
    const int64_t start = slot / sizes.chunks * sizes.length * sizes.inner + task % sizes.inner;
    Total total = p.multiplies ? 1 : 0;
    for (int64_t back = is_first_pass ? 0 : chunk; back > 0; --back) {
      total = Combine(total, totals[task - back * sizes.inner]);
    }
    const int64_t end = std::min(sizes.length, (chunk + 1) * sizes.chunk);
    for (int64_t step = chunk * sizes.chunk; step < end; ++step) {
      const int64_t i = start + (p.reverse ? sizes.length - 1 - step : step) * sizes.inner;
      const Total next = Combine(total, static_cast<Total>(static_cast<ComputeType<T>>(from[i])));
      if (!is_first_pass) to[i] = T(static_cast<ComputeType<T>>(p.exclusive ? total : next));
      total = next;
    }
    if (is_first_pass) totals[task] = total;
  }

  ScanParams p;
  ScanSizes sizes;
  const T* from;
  T* to;
  Total* totals;
  bool is_first_pass;
};

template <typename Each>
absl::Status RunScan(const ScanParams& p, const KernelContext& c) {
  const ScanSizes sizes(c.output().shape, p.axis);
  const int64_t grain = 1 + 16384 / std::min(sizes.chunk, sizes.length);
  absl::Status status;
  VisitDType<kArithmeticTypes>(c.output().dtype, [&]<typename T>(T) {
    auto* const totals = static_cast<typename ScanChunk<T>::Total*>(c.scratch);
    ScanChunk<T> pass = {p, sizes, c.input(0).as<T>(), c.output().as<T>(), totals, true};
    if (sizes.chunks > 1) status = Each::Run(c, sizes.tasks, grain, pass);
    pass.is_first_pass = false;
    status.Update(Each::Run(c, sizes.tasks, grain, pass));
  });
  return status;
}

// Returns a key such that sorting keys in ascending order gives the wanted order of elements. NaN
// counts as the largest element, and -0 equals +0.
template <typename T>
TESSERA_HOST_DEVICE uint64_t OrderKey(T element, bool largest_first) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  uint64_t key = 0;
  if constexpr (std::is_integral_v<T>) {
    key = static_cast<uint64_t>(int64_t{element}) ^ kSign;
  } else {
    const double value = static_cast<ComputeType<T>>(element) + 0.0;
    memcpy(&key, &value, sizeof(key));
    key = (key & kSign) != 0 ? ~key : key | kSign;
    if (IsNan(value)) key = ~uint64_t{0};
  }
  return largest_first ? ~key : key;
}

// TopIndices writes the positions of the k largest or smallest elements along the last axis, where
// k is the length of the output's last axis.
namespace cpu {
absl::Status Scan(Target, const ScanParams& params, const KernelContext& context);
size_t TopIndicesScratch(Target, const KernelContext& context);
absl::Status TopIndices(Target, bool largest, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Scan(Target, const ScanParams& params, const KernelContext& context);
size_t TopIndicesScratch(Target, const KernelContext& context);
absl::Status TopIndices(Target, bool largest, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
