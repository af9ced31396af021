#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "tessera/ops/attention/kernels.h"
#include "tessera/ops/elementwise/unary.h"
#include "tessera/ops/libraries/onednn.h"
#include "tessera/ops/support/cpu_tasks.h"
#include "tessera/ops/support/cpu_tiles.h"

namespace tessera::internal::cpu {
namespace {

constexpr int64_t kQueryBlock = 128;
constexpr int64_t kKeyBlock = 512;

// A task is one block of the queries of one head.
struct Blocks {
  explicit Blocks(const KernelContext& c)
      : queries(std::min(kQueryBlock, c.input(0).shape[2])),
        keys(std::min(kKeyBlock, c.input(1).shape[2])),
        per_head((c.input(0).shape[2] + queries - 1) / queries),
        tasks(c.input(0).shape.Product(0, 2) * per_head) {
    const int64_t width = c.input(0).shape[3];
    const int64_t value_width = c.input(2).shape[3];
    const size_t element = SizeOf(c.output().dtype);
    const int64_t tiles = element == 2 ? queries * width + keys * std::max(width, value_width) : 0;
    bytes = (queries * (keys + value_width) + tiles) * std::max(element, sizeof(float));
  }

  int64_t queries, keys, per_head, tasks;
  size_t bytes;
};

// Reduces `values` in several independent lanes, so that the compiler can vectorize the loop
// without reordering a floating-point sum.
template <typename F, typename Merge>
F Fold(const F* values, int64_t count, F start, const Merge& merge) {
  constexpr int64_t kLanes = 16;
  std::array<F, kLanes> lanes;
  lanes.fill(start);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] = merge(lanes[lane], values[i + lane]);
  }
  for (; i < count; ++i) start = merge(start, values[i]);
  for (const F lane : lanes) start = merge(start, lane);
  return start;
}

template <typename F>
struct RunningSoftmax {
  // Turns scores into weights. Returns the factor by which earlier weights shrink.
  F Add(F* scores, int64_t count) {
    const F next = Fold(scores, count, largest, [](F a, F b) { return b > a ? b : a; });
    const F shift = next == AttentionProblem<F>::kHidden ? 0 : next;
    const F factor = std::exp(largest - shift);
    for (int64_t i = 0; i < count; ++i) scores[i] -= shift;
    const void* const input = scores;
    LoopFor<ExpOp> (*kDTypeOf<F>)(&input, scores, count, {});
    sum = sum * factor + Fold(scores, count, F{0}, std::plus<>());
    largest = next;
    return factor;
  }

  F largest = AttentionProblem<F>::kHidden;
  F sum = 0;
};

template <typename T, typename F = ComputeType<T>>
absl::Status AttendBlock(const AttentionProblem<T>& a, const Blocks& blocks, int64_t task,
                         F* scratch) {
  const auto head = a.HeadAt(task / blocks.per_head);
  const int64_t first = task % blocks.per_head * blocks.queries;
  const int64_t rows = std::min(blocks.queries, a.query_count - first);
  const int64_t columns = a.value_width;
  F* const scores = scratch;
  F* const sums = scores + blocks.queries * blocks.keys;
  F* const wide_queries = sums + blocks.queries * columns;
  F* const tile = kIsHalf<T> ? wide_queries + blocks.queries * a.width : nullptr;
  const auto queries =
      WideTile<T>({head.queries + first * a.width, a.width}, rows, a.width, wide_queries);
  std::array<RunningSoftmax<F>, kQueryBlock> softmax;
  std::fill_n(sums, rows * columns, 0);

  const int64_t end = a.KeyEnd(head, first + rows - 1);
  for (int64_t key = 0; key < end; key += blocks.keys) {
    const int64_t count = std::min(blocks.keys, end - key);
    const auto keys = WideTile<T>({head.keys + key * a.width, a.width, true}, a.width, count, tile);
    TESSERA_RETURN_IF_ERROR(
        Multiply(Gemm<F>{rows, count, a.width, queries, keys, {scores, count}}));
    for (int64_t row = 0; row < rows; ++row) {
      F* const line = scores + row * count;
      const int64_t seen = std::clamp<int64_t>(a.KeyEnd(head, first + row) - key, 0, count);
      for (int64_t i = 0; i < seen; ++i) line[i] = a.Score(head, first + row, key + i, line[i]);
      std::fill(line + seen, line + count, 0);
      const F factor = softmax[row].Add(line, seen);
      for (int64_t i = 0; i < columns; ++i) sums[row * columns + i] *= factor;
    }
    const auto values = WideTile<T>({head.values + key * columns, columns}, count, columns, tile);
    TESSERA_RETURN_IF_ERROR(
        Multiply(Gemm<F>{rows, columns, count, {scores, count}, values, {sums, columns}, true}));
  }
  for (int64_t row = 0; row < rows; ++row) {
    const F factor = softmax[row].sum == 0 && !a.p.hidden_rows_are_nan ? 0 : 1 / softmax[row].sum;
    for (int64_t i = row * columns; i < (row + 1) * columns; ++i) {
      head.results[first * columns + i] = T(sums[i] * factor);
    }
  }
  return absl::OkStatus();
}

}  // namespace

size_t AttentionScratch(Target, const KernelContext& c) {
  const Blocks blocks(c);
  return ScratchForTasks(c, blocks.tasks, blocks.bytes);
}

absl::Status Attend(Target, const AttentionParams& params, const KernelContext& c) {
  TESSERA_RETURN_IF_ERROR(LoadOneDnn());
  const Blocks blocks(c);
  const bool is_light = c.output().size() < (int64_t{1} << 17) / (1 + c.input(1).shape[2]);
  absl::Status status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    const AttentionProblem<T> problem(params, c);
    status = ForEachTask(c, blocks.tasks, blocks.bytes, is_light, [&](int64_t task, void* scratch) {
      return AttendBlock(problem, blocks, task, static_cast<ComputeType<T>*>(scratch));
    });
  });
  return status;
}

}  // namespace tessera::internal::cpu
