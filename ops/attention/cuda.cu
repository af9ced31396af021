// Each block handles some queries of one head and a range of the value columns, and each warp a few
// of those queries. A lane handles one key while the scores are computed, and then a few value
// columns while the weighted values are summed.
#include "tessera/ops/attention/kernels.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {
namespace {

constexpr int kQueriesOfWarp = 4;
constexpr int kQueriesOfBlock = kQueriesOfWarp * kBlock / kWarp;
constexpr int kColumnsOfLane = 4;
constexpr int kColumnsOfBlock = kColumnsOfLane * kWarp;
constexpr int kDepth = 64;  // How much of the queries' and keys' width is in shared memory at once.
constexpr unsigned kAllLanes = 0xFFFFFFFF;

template <typename F, typename Merge>
__device__ F AcrossWarp(F value, const Merge& merge) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = merge(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Loads the tile that starts at row `first` and at `column`. Elements at or beyond row `end` or
// column `width` are set to 0.
template <typename T, typename F, int kRows, int kPitch>
__device__ void LoadTile(F (&tile)[kRows][kPitch], const T* from, int64_t first, int64_t end,
                         int64_t column, int64_t width) {
  for (int i = threadIdx.x; i < kRows * kDepth; i += kBlock) {
    const int64_t row = first + i / kDepth;
    const int64_t at = column + i % kDepth;
    tile[i / kDepth][i % kDepth] = row < end && at < width ? F(from[row * width + at]) : F(0);
  }
}

template <typename T>
__global__ void __launch_bounds__(kBlock)
    AttentionKernel(const __grid_constant__ AttentionProblem<T> a, int64_t blocks_of_head) {
  using F = ComputeType<T>;
  constexpr F kHidden = AttentionProblem<T>::kHidden;
  __shared__ F queries[kQueriesOfBlock][kDepth];
  __shared__ F keys[kWarp][kDepth + 1];  // The odd pitch spreads a column over the banks.
  const int lane = threadIdx.x % kWarp;
  const int own = threadIdx.x / kWarp * kQueriesOfWarp;
  const auto head = a.HeadAt(blockIdx.x / blocks_of_head);
  const int64_t first = blockIdx.x % blocks_of_head * kQueriesOfBlock;
  const int64_t first_column = int64_t{blockIdx.y} * kColumnsOfBlock + lane;
  const bool has_work = first + own < a.query_count;
  const int64_t end = a.KeyEnd(head, std::min(first + kQueriesOfBlock, a.query_count) - 1);

  F largest[kQueriesOfWarp];
  F totals[kQueriesOfWarp] = {};
  F sums[kQueriesOfWarp][kColumnsOfLane] = {};
  for (F& score : largest) score = kHidden;

  for (int64_t key = 0; key < end; key += kWarp) {
    F weights[kQueriesOfWarp] = {};
    for (int64_t column = 0; column < a.width; column += kDepth) {
      __syncthreads();
      if (key == 0 || a.width > kDepth) {
        LoadTile(queries, head.queries, first, a.query_count, column, a.width);
      }
      LoadTile(keys, head.keys, key, end, column, a.width);
      __syncthreads();
      if (!has_work) continue;
#pragma unroll 16
      for (int i = 0; i < kDepth; ++i) {
#pragma unroll
        for (int q = 0; q < kQueriesOfWarp; ++q) weights[q] += queries[own + q][i] * keys[lane][i];
      }
    }
    if (!has_work) continue;
#pragma unroll
    for (int q = 0; q < kQueriesOfWarp; ++q) {
      const int64_t query = first + own + q;
      const bool is_seen = query < a.query_count && key + lane < a.KeyEnd(head, query);
      const F score = is_seen ? a.Score(head, query, key + lane, weights[q]) : kHidden;
      const F next = fmax(largest[q], AcrossWarp(score, [](F x, F y) { return fmax(x, y); }));
      const F shift = next == kHidden ? 0 : next;
      const F factor = exp(largest[q] - shift);
      largest[q] = next;
      weights[q] = exp(score - shift);
      totals[q] = totals[q] * factor + weights[q];
      for (F& sum : sums[q]) sum *= factor;
    }
    const auto count = static_cast<int>(std::min(end - key, int64_t{kWarp}));
#pragma unroll 8
    for (int j = 0; j < count; ++j) {
      const T* const row = head.values + (key + j) * a.value_width;
      F values[kColumnsOfLane];
#pragma unroll
      for (int i = 0; i < kColumnsOfLane; ++i) {
        const int64_t column = first_column + i * kWarp;
        values[i] = column < a.value_width ? F(row[column]) : F(0);
      }
#pragma unroll
      for (int q = 0; q < kQueriesOfWarp; ++q) {
        const F weight = __shfl_sync(kAllLanes, weights[q], j);
#pragma unroll
        for (int i = 0; i < kColumnsOfLane; ++i) sums[q][i] += weight * values[i];
      }
    }
  }

#pragma unroll
  for (int q = 0; q < kQueriesOfWarp; ++q) {
    const int64_t query = first + own + q;
    const F total = AcrossWarp(totals[q], [](F x, F y) { return x + y; });
#pragma unroll
    for (int i = 0; i < kColumnsOfLane; ++i) {
      const int64_t column = first_column + i * kWarp;
      if (query >= a.query_count || column >= a.value_width) continue;
      const bool gives_zero = total == 0 && !a.p.hidden_rows_are_nan;
      head.results[query * a.value_width + column] = T(gives_zero ? F(0) : sums[q][i] / total);
    }
  }
}

}  // namespace

absl::Status Attend(Target, const AttentionParams& params, const KernelContext& c) {
  const Shape& shape = c.output().shape;
  const int64_t blocks_of_head = DivideUp(shape[2], kQueriesOfBlock);
  const Grid grid(shape[0] * shape[1] * blocks_of_head,
                  static_cast<int>(DivideUp(shape[3], kColumnsOfBlock)));
  absl::Status status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    status =
        Launch<AttentionKernel<T>>(c, grid, kBlock, AttentionProblem<T>(params, c), blocks_of_head);
  });
  return status;
}

}  // namespace tessera::internal::cuda
