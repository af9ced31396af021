#include <algorithm>
#include <cmath>

#include "tessera/ops/reduction/kernels.h"
#include "tessera/ops/support/cpu_dispatch.h"
#include "tessera/ops/support/cpu_each.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/ops/reduction/cpu.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kColumnTile = 1024;

template <typename V>
HWY_INLINE V MergeVectors(SumReducer, V a, V b) {
  return hn::Add(a, b);
}
// Vector Max and Min may drop a NaN, so ReduceFloatingRow checks for NaNs separately.
template <bool kMax, typename V>
HWY_INLINE V MergeVectors(ExtremeReducer<kMax>, V a, V b) {
  return kMax ? hn::Max(a, b) : hn::Min(a, b);
}

template <typename D, typename V>
HWY_INLINE auto MergeLanes(SumReducer, D d, V v) {
  return hn::ReduceSum(d, v);
}
template <bool kMax, typename D, typename V>
HWY_INLINE auto MergeLanes(ExtremeReducer<kMax>, D d, V v) {
  return kMax ? hn::ReduceMax(d, v) : hn::ReduceMin(d, v);
}

// The compiler may not reorder floating-point sums, so this loop is vectorized by hand, with four
// independent accumulators.
template <typename R, typename In>
HWY_INLINE ComputeType<In> ReduceFloatingRow(const In* row, int64_t begin, int64_t end) {
  using A = ComputeType<In>;
  const hn::ScalableTag<A> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  A lanes[kLanes];
  const auto load = [&](int64_t at) HWY_ATTR {
    if constexpr (kIsHalf<In>) {
      for (int64_t k = 0; k < kLanes; ++k) lanes[k] = row[at + k];
      return hn::LoadU(d, lanes);
    } else {
      return hn::LoadU(d, row + at);
    }
  };
  A result = R::template Identity<In>();
  if (end - begin >= kLanes) {
    constexpr bool kExtreme = !std::is_same_v<R, SumReducer>;
    auto a = hn::Set(d, result), b = a, c = a, e = a;
    auto nans = hn::FirstN(d, 0);
    for (; begin + 4 * kLanes <= end; begin += 4 * kLanes) {
      // The hardware's own prefetch stops at each 4 KiB.
      for (size_t line = 0; line < 4 * kLanes * sizeof(In); line += 64) {
        __builtin_prefetch(reinterpret_cast<const char*>(row + begin) + 2048 + line);
      }
      const auto w = load(begin), x = load(begin + kLanes), y = load(begin + 2 * kLanes),
                 z = load(begin + 3 * kLanes);
      a = MergeVectors(R(), a, w);
      b = MergeVectors(R(), b, x);
      c = MergeVectors(R(), c, y);
      e = MergeVectors(R(), e, z);
      if constexpr (kExtreme) {
        nans = hn::Or(
            nans, hn::Or(hn::Or(hn::IsNaN(w), hn::IsNaN(x)), hn::Or(hn::IsNaN(y), hn::IsNaN(z))));
      }
    }
    for (; begin + kLanes <= end; begin += kLanes) {
      a = MergeVectors(R(), a, load(begin));
      if constexpr (kExtreme) nans = hn::Or(nans, hn::IsNaN(load(begin)));
    }
    if (kExtreme && !hn::AllFalse(d, nans)) return std::numeric_limits<A>::quiet_NaN();
    result =
        MergeLanes(R(), d, MergeVectors(R(), MergeVectors(R(), a, b), MergeVectors(R(), c, e)));
  }
  for (; begin < end; ++begin) result = R::Merge(result, A{row[begin]});
  return result;
}

template <typename In>
HWY_NOINLINE double SumInDouble(const In* from, int64_t count, int64_t stride) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += DoubleSumReducer::Lift(from[i * stride], i);
  return sum;
}

// A task is one piece of one row.
template <typename R, typename In>
HWY_NOINLINE void ReduceRows(const ReducePass& pass, int64_t first_task, int64_t last_task) {
  using A = typename R::template Acc<In>;
  // `outer` and `split` are incremented instead of being derived from each task, because a division
  // would take a third of a short row's time.
  int64_t outer = first_task / pass.splits;
  int64_t split = first_task % pass.splits;
  for (int64_t task = first_task; task < last_task; ++task) {
    const In* row = static_cast<const In*>(pass.from) + outer * pass.length;
    const int64_t begin = split * pass.piece;
    const int64_t end = std::min(pass.length, begin + pass.piece);
    if (++split == pass.splits) {
      split = 0;
      ++outer;
    }
    A result = R::template Identity<In>();
    if constexpr (std::is_floating_point_v<A>) {
      result = ReduceFloatingRow<R>(row, begin, end);
    } else {
      for (int64_t i = begin; i < end; ++i) result = R::Merge(result, R::Lift(row[i], i));
    }
    if constexpr (kSumsInFloat<R, In>) {
      if (!std::isfinite(result)) [[unlikely]] {
        pass.Store(task, SumInDouble(row + begin, end - begin, 1));
        continue;
      }
    }
    pass.is_last ? pass.Store(task, result) : pass.Store(task, Partial<R, In>{result});
  }
}

// A task is one piece of one tile of columns.
template <typename R, typename In>
HWY_NOINLINE void ReduceColumns(const ReducePass& pass, int64_t first_task, int64_t last_task) {
  using A = typename R::template Acc<In>;
  const int64_t inner = pass.inner;
  const int64_t tiles = (inner + kColumnTile - 1) / kColumnTile;
  alignas(64) A results[kColumnTile];
  for (int64_t task = first_task; task < last_task; ++task) {
    const int64_t piece = task / tiles;
    const int64_t column = task % tiles * kColumnTile;
    const int64_t count = std::min(kColumnTile, inner - column);
    const int64_t begin = piece % pass.splits * pass.piece;
    const int64_t end = std::min(pass.length, begin + pass.piece);
    int64_t row = begin;
    const int64_t start = piece / pass.splits * pass.length * inner + column;
    const In* from = static_cast<const In*>(pass.from);
    std::fill_n(results, count, R::template Identity<In>());
    for (; std::is_floating_point_v<A> && row + 4 <= end; row += 4) {
      const In* x = from + start + row * inner;
      for (int64_t i = 0; i < count; ++i) {
        const A upper = R::Merge(R::Lift(x[i], 0), R::Lift(x[i + inner], 0));
        const A lower = R::Merge(R::Lift(x[i + 2 * inner], 0), R::Lift(x[i + 3 * inner], 0));
        results[i] = R::Merge(results[i], R::Merge(upper, lower));
      }
    }
    for (; row < end; ++row) {
      const In* x = from + start + row * inner;
      for (int64_t i = 0; i < count; ++i) results[i] = R::Merge(results[i], R::Lift(x[i], row));
    }
    const ReducePass local = pass;  // A copy, which the stores below cannot alias.
    const int64_t to = piece * inner + column;
    if (local.is_last) {
      for (int64_t i = 0; i < count; ++i) local.Store(to + i, results[i]);
    } else {
      for (int64_t i = 0; i < count; ++i) local.Store(to + i, Partial<R, In>{results[i]});
    }
    if constexpr (kSumsInFloat<R, In>) {
      int overflows = 0;
      for (int64_t i = 0; i < count; ++i) overflows += !std::isfinite(results[i]);
      for (int64_t i = 0; overflows > 0 && i < count; ++i) {
        if (std::isfinite(results[i])) continue;
        local.Store(to + i, SumInDouble(from + start + begin * inner + i, end - begin, inner));
      }
    }
  }
}

void ReduceOnTarget(Reduction reduction, const ReducePlan& plan, const KernelContext& c) {
  ForEachPass(reduction, c.input(0).dtype, plan,
              [&]<typename R, typename In>(R, In, const ReducePass& pass) {
                const auto run = pass.inner == 1 ? ReduceRows<R, In> : ReduceColumns<R, In>;
                const int64_t tasks =
                    pass.outer * pass.splits * ((pass.inner + kColumnTile - 1) / kColumnTile);
                const int64_t work = (pass.piece + 16) * std::min(pass.inner, kColumnTile);
                c.ParallelFor(tasks, 1 + 2 * kGrain / work,
                              [&](int64_t begin, int64_t end) { run(pass, begin, end); });
              });
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::internal::cpu {
namespace {

// Short pieces let several threads share one reduction, and keep the rounding error of a long sum
// small.
int64_t Piece(const ReducePass& pass) { return pass.inner == 1 ? 16384 : 256; }

}  // namespace

size_t ReduceScratch(Target, ReduceRule rule, const KernelContext& context) {
  return PlanReduce(rule, context, Piece).scratch_bytes;
}

absl::Status Reduce(Target, ReduceRule rule, const KernelContext& context) {
  TESSERA_BEST(ReduceOnTarget)(rule.reduction, PlanReduce(rule, context, Piece), context);
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
#endif
