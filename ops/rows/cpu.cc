// Ops that normalize each row of the last axis.
#include <algorithm>
#include <limits>

#include "tessera/ops/rows/kernels.h"
#include "tessera/ops/support/cpu_dispatch.h"
#include "tessera/ops/support/cpu_each.h"
#include "tessera/ops/support/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/ops/rows/cpu.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "tessera/ops/support/cpu_math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

template <typename T>
struct Row {
  using F = ComputeType<T>;

  HWY_INLINE F Max() const {
    constexpr F kLowest = -std::numeric_limits<F>::infinity();
    // Alternate between two accumulators, so that each Max need not wait for the previous one.
    Vec<T> most = hn::Set(Tag<T>(), kLowest);
    Vec<T> other = most;
    ForEachVector<T>(size, [&](int64_t i, int64_t count) HWY_ATTR {
      const Vec<T> next = hn::Max(other, LoadPartial(x + i, count, kLowest));
      other = most;
      most = next;
    });
    return hn::ReduceMax(Tag<T>(), hn::Max(most, other));
  }

  // The sum of f(values, position, count). Blocks keep a long row's rounding error small.
  template <typename Function>
  HWY_INLINE F Sum(const Function& f) const {
    constexpr int64_t kBlock = 4096;
    const Tag<T> d;
    double total = 0;
    for (int64_t start = 0; start < size; start += kBlock) {
      Vec<T> sum = hn::Zero(d);
      ForEachVector<T>(std::min(kBlock, size - start), [&](int64_t i, int64_t count) HWY_ATTR {
        const Vec<T> term = f(LoadPartial(x + start + i, count), start + i, count);
        sum = hn::Add(sum,
                      count == kLanes<T> ? term : hn::IfThenElseZero(hn::FirstN(d, count), term));
      });
      total += hn::ReduceSum(d, sum);
    }
    return static_cast<F>(total);
  }

  template <typename Function>
  HWY_INLINE void Write(const T* from, const Function& f) const {
    ForEachVector<T>(size, [&](int64_t i, int64_t count) HWY_ATTR {
      StorePartial(f(LoadPartial(from + i, count), i, count), y + i, count);
    });
  }

  const T* x;
  T* y;
  int64_t size;
};

template <typename F>
struct SoftmaxSums {
  F max;
  F sum;   // Of the exponentials of the row minus `max`.
  F rest;  // `sum` minus 1.
};

// Writes the softmax or its logarithm.
template <typename T>
HWY_FLATTEN SoftmaxSums<ComputeType<T>> SoftmaxRow(const Row<T>& row, RowOp op) {
  using F = ComputeType<T>;
  const Tag<T> d;
  const bool log = op == RowOp::kLogSoftmax;
  const F max = row.Max();
  const Vec<T> shift = hn::Set(d, max);
  // Keep the exponentials in the output row, to avoid computing them twice. A half type would lose
  // too much precision that way, so it recomputes them.
  const bool stores_exponentials = !log && !kIsHalf<T>;
  const F sum = row.Sum([&](Vec<T> x, int64_t i, int64_t count) HWY_ATTR {
    const Vec<T> exp = ExpOfShifted(d, hn::Sub(x, shift));
    if (stores_exponentials) StorePartial(exp, row.y + i, count);
    return exp;
  });
  F rest = sum - 1;
  if (op != RowOp::kSoftmax && sum < kResumThreshold) {
    rest = row.Sum([&](Vec<T> x, int64_t, int64_t) HWY_ATTR {
      return hn::IfThenElseZero(hn::Lt(x, shift), ExpOfShifted(d, hn::Sub(x, shift)));
    });
  }
  const Vec<T> scale = hn::Set(d, log ? std::log1p(rest) : 1 / sum);
  if (log) {
    row.Write(row.x, [&](Vec<T> x, int64_t, int64_t)
                         HWY_ATTR { return hn::Sub(hn::Sub(x, shift), scale); });
  } else {
    row.Write(stores_exponentials ? row.y : row.x, [&](Vec<T> x, int64_t, int64_t) HWY_ATTR {
      return hn::Mul(kIsHalf<T> ? ExpOfShifted(d, hn::Sub(x, shift)) : x, scale);
    });
  }
  return {max, sum, rest};
}

template <typename T>
T CrossEntropyRow(const Row<T>& row, int64_t label, bool ignores_label, const FaultSink& fault) {
  using F = ComputeType<T>;
  if (ignores_label && label == kIgnoredLabel) {
    std::fill_n(row.y, row.size, T(F{0}));
    return T(F{0});
  }
  const auto [max, sum, rest] = SoftmaxRow(row, RowOp::kCrossEntropy);
  if (label < 0 || label >= row.size) {
    fault.Report(label, row.size);
    return T(std::numeric_limits<F>::quiet_NaN());
  }
  const F shifted = F{row.x[label]} - max;
  row.y[label] = T(shifted == 0 ? -rest / sum : std::exp(shifted) / sum - 1);
  return T(std::log1p(rest) - shifted);
}

template <typename T>
HWY_FLATTEN void LayerNormRow(const Row<T>& row, const T* scale, const T* offset, double epsilon) {
  using F = ComputeType<T>;
  const Tag<T> d;
  const auto size = static_cast<F>(row.size);
  const F first = row.x[0];
  Vec<T> rescale;
  Vec<T> origin;
  Vec<T> mean;
  const auto centre = [&](Vec<T> x)
                          HWY_ATTR { return hn::Sub(hn::MulSub(x, rescale, origin), mean); };
  const auto variance_plus_epsilon = [&](F by) HWY_ATTR {
    rescale = hn::Set(d, by);
    origin = hn::Set(d, first * by);
    const F sum = row.Sum([&](Vec<T> x, int64_t, int64_t)
                              HWY_ATTR { return hn::MulSub(x, rescale, origin); });
    mean = hn::Set(d, sum / size);
    const F squares =
        row.Sum([&](Vec<T> x, int64_t, int64_t) HWY_ATTR { return hn::Mul(centre(x), centre(x)); });
    return squares / size + static_cast<F>(epsilon * by * by);
  };
  F spread = variance_plus_epsilon(1);
  if (const F by = LayerNormRescale(spread, first); by != 1) spread = variance_plus_epsilon(by);
  const Vec<T> factor = hn::Set(d, 1 / std::sqrt(spread));
  row.Write(row.x, [&](Vec<T> x, int64_t i, int64_t count) HWY_ATTR {
    return hn::MulAdd(hn::Mul(centre(x), factor), LoadPartial(scale + i, count),
                      LoadPartial(offset + i, count));
  });
}

void RowsOnTarget(RowRule rule, const KernelContext& c) {
  const RowOp op = rule.op;
  const TensorView& input = c.input(0);
  const int64_t size = input.shape[-1];
  VisitDType<kFloatingTypes>(input.dtype, [&]<typename T>(T) {
    Each::Run(c, input.size() / size, 1 + kGrain / 4 / (size + 32), [&](int64_t r) {
      const Row<T> row = {input.as<T>() + r * size, c.outputs.back()->as<T>() + r * size, size};
      if (op == RowOp::kLayerNorm) {
        LayerNormRow(row, c.input(1).as<T>(), c.input(2).as<T>(), rule.epsilon);
      } else if (op == RowOp::kCrossEntropy) {
        c.output(0).as<T>()[r] =
            CrossEntropyRow(row, Indices(c.input(1))[r], rule.ignores_label, c.fault);
      } else {
        SoftmaxRow(row, op);
      }
    }).IgnoreError();
  });
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::internal::cpu {

absl::Status Rows(Target, RowRule rule, const KernelContext& context) {
  TESSERA_BEST(RowsOnTarget)(rule, context);
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
#endif
