#include "tessera/ops/reduction/kernels.h"
#include "tessera/ops/support/group_reduce.cuh"
#include "tessera/ops/support/walk.h"

namespace tessera::internal::cuda {
namespace {

constexpr int kWidth = 4;
constexpr int kInFlight = 4;
// Rows shorter than this get a thread each, not a warp.
constexpr int64_t kShortRow = 32;
// Enough blocks to fill any card.
constexpr int64_t kFullGrid = 1024;

bool IsByRows(const ReducePass& pass) { return pass.inner == 1 && pass.length >= kShortRow; }

// Converts one thread's `result` to the type in which partial results are merged. A float sum that
// is not finite is recomputed in double, over the elements from `begin` to `end`, `step` apart.
template <typename R, typename In>
__device__ Partial<R, In> ToPartial(typename R::template Acc<In> result, const In* from,
                                    int64_t begin, int64_t end, int64_t step) {
  if constexpr (kSumsInFloat<R, In>) {
    if (isfinite(result)) return result;
    double sum = 0;
#pragma unroll 1
    for (int64_t i = begin; i < end; i += step) sum += DoubleSumReducer::Lift(from[i], i);
    return sum;
  } else {
    return result;
  }
}

// The elements of `row` from `begin` to `end`, which one warp or block reduces.
template <typename In>
struct RowPiece {
  __device__ RowPiece(const ReducePass& pass, int64_t task) {
    const int64_t outer = Walk::Divide(task, pass.splits);
    row = static_cast<const In*>(pass.from) + outer * pass.length;
    begin = (task - outer * pass.splits) * pass.piece;
    end = min(pass.length, begin + pass.piece);
  }

  const In* row;
  int64_t begin;
  int64_t end;
};

// Returns `value` in such a way that the compiler cannot reuse what it has derived from it.
__device__ int64_t Opaque(int64_t value) {
  asm volatile("" : "+l"(value));
  return value;
}

// A warp or a block for each piece of a row.
template <typename R, typename In>
__global__ void __launch_bounds__(kBlock) RowsKernel(ReducePass pass, bool packed) {
  using P = Pack<In, kWidth>;
  const int64_t task = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (task >= pass.outer * pass.splits) return;
  auto [row, begin, end] = RowPiece<In>(pass, task);
  auto result = R::template Identity<In>();
  const int64_t step = blockDim.x * kWidth;
  for (; packed && begin + kInFlight * step <= end; begin += kInFlight * step) {
    const int64_t first = begin + threadIdx.x * kWidth;
    P packs[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) packs[k] = P::Load(row + first + k * step, kWidth);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        result = R::Merge(result, R::Lift(packs[k].at[i], first + k * step + i));
      }
    }
  }
#pragma unroll 4
  for (int64_t i = begin + threadIdx.x; i < end; i += blockDim.x) {
    result = R::Merge(result, R::Lift(row[i], i));
  }
  result = ReduceGroup<R>(result);
  if constexpr (kSumsInFloat<R, In>) {
    if (!isfinite(result)) {
      // Keeping the piece's bounds for this rare case would take over 32 registers. An SM would
      // then hold fewer threads, and kFullGrid blocks would run in two waves.
      const RowPiece<In> piece(pass, Opaque(task));
      const double share =
          ToPartial<R>(result, piece.row, piece.begin + threadIdx.x, piece.end, blockDim.x);
      const double sum = ReduceGroup<R>(share);
      if (threadIdx.x == 0) pass.Store(task, sum);
      return;
    }
  }
  if (threadIdx.x == 0) pass.Store(task, Partial<R, In>{result});
}

// threadIdx.x picks `width` adjacent results, and threadIdx.y a share of their rows.
template <typename R, typename In>
__global__ void __launch_bounds__(kBlock) ColumnsKernel(ReducePass pass, int width) {
  using A = typename R::template Acc<In>;
  using P = Pack<In, kWidth>;
  __shared__ Partial<R, In> partials[kWidth][kBlock];
  const int64_t first = ThreadIndex() * width;
  const bool active = first < pass.outer * pass.splits * pass.inner;
  const int64_t piece = Walk::Divide(first, pass.inner);
  const int64_t outer = Walk::Divide(piece, pass.splits);
  const int64_t begin = (piece - outer * pass.splits) * pass.piece;
  const int64_t end = active ? min(pass.length, begin + pass.piece) : 0;
  const In* from =
      static_cast<const In*>(pass.from) + (outer * pass.length - piece) * pass.inner + first;
  A results[kWidth];
#pragma unroll
  for (A& result : results) result = R::template Identity<In>();
  for (int64_t row = begin + threadIdx.y; row < end; row += kInFlight * blockDim.y) {
    P packs[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t at = row + k * blockDim.y;
      if (at < end) packs[k] = P::Load(from + at * pass.inner, width == kWidth ? kWidth : 1);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t at = row + k * blockDim.y;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (at < end) results[i] = R::Merge(results[i], R::Lift(packs[k].at[i], at));
      }
    }
  }
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (i >= width) break;
    partials[i][thread] = ToPartial<R>(results[i], from + i, (begin + threadIdx.y) * pass.inner,
                                       end * pass.inner, blockDim.y * pass.inner);
  }
  __syncthreads();
  for (int i = threadIdx.y; active && i < width; i += blockDim.y) {
    Partial<R, In> result = partials[i][threadIdx.x];
    for (unsigned y = 1; y < blockDim.y; ++y) {
      result = R::Merge(result, partials[i][y * blockDim.x + threadIdx.x]);
    }
    pass.Store(first + i, result);
  }
}

template <typename R, typename In>
absl::Status LaunchPass(const ReducePass& pass, const KernelContext& context) {
  const bool aligned = Pack<In, kWidth>::Fits(pass.from);
  const int64_t results = pass.outer * pass.splits * pass.inner;
  if (IsByRows(pass)) {
    const int group = pass.piece < kBlock * kWidth ? kWarp : kBlock;
    return Launch<RowsKernel<R, In>>(context, DivideUp(results, kBlock / group),
                                     dim3(group, kBlock / group), pass,
                                     aligned && (pass.outer == 1 || pass.length % kWidth == 0));
  }
  const int width = aligned && pass.inner % kWidth == 0 ? kWidth : 1;
  // When there are few results, more threads cooperate on the rows of each one.
  const int sharers = PowerOfTwoFor(pass.piece / kInFlight, 1, results / width < 8192 ? 32 : 8);
  return Launch<ColumnsKernel<R, In>>(context, DivideUp(results / width, kBlock / sharers),
                                      dim3(kBlock / sharers, sharers), pass, width);
}

// Splits the length only as far as it takes to fill the card.
int64_t Piece(const ReducePass& pass) {
  const bool by_rows = IsByRows(pass);
  const int64_t blocks = by_rows ? pass.outer : DivideUp(pass.outer * pass.inner, kWarp * kWidth);
  const int64_t unit = by_rows ? kBlock * kWidth * kInFlight : 128;
  if (pass.length <= 4 * unit) return pass.length;
  return DivideUp(DivideUp(pass.length, DivideUp(kFullGrid, blocks)), unit) * unit;
}

}  // namespace

size_t ReduceScratch(Target, ReduceRule rule, const KernelContext& context) {
  return PlanReduce(rule, context, Piece).scratch_bytes;
}

absl::Status Reduce(Target, ReduceRule rule, const KernelContext& context) {
  absl::Status status;
  ForEachPass(rule.reduction, context.input(0).dtype, PlanReduce(rule, context, Piece),
              [&]<typename R, typename In>(R, In, const ReducePass& pass) {
                if (status.ok()) status = LaunchPass<R, In>(pass, context);
              });
  return status;
}

}  // namespace tessera::internal::cuda
