// The arithmetic of the fused optimizers and losses.
#pragma once

#include <cmath>

#include "tessera/base/access.h"
#include "tessera/ops/support/elements.h"
#include "tessera/ops/support/targets.h"

namespace tessera::internal {

inline constexpr int kMaxUpdatedParameters = 32;

// The parameters of the op Update. The op's inputs are, in order: `count` model parameters, `slots`
// lists of `count` state tensors, `count` gradients, the learning rate, the number of steps taken
// so far, and optionally a bool that says whether to take this step. Its outputs are the new model
// parameters and state.
struct UpdateRule {
  int64_t output_count() const { return int64_t{count} * (slots + 1); }

  int count = 0;
  int slots = 0;  // 0 for plain SGD, 1 with momentum (beta1), and 2 for Adam.
  double beta1 = 0;
  double beta2 = 0;
  double log_beta1 = 0;
  double log_beta2 = 0;
  double epsilon = 0;
  double l2 = 0;     // Weight decay that is added to the gradient (L2 regularization).
  double decay = 0;  // Decoupled weight decay, as in AdamW.
};

struct UpdateScalars {
  UpdateScalars(const UpdateRule& rule, const KernelContext& c) {
    const auto rest = c.inputs.subspan(size_t{1} * rule.count * (rule.slots + 2));
    learning_rate = rest[0]->as<double>();
    steps = rest[1]->as<int64_t>();
    apply = rest.size() > 2 ? rest[2]->as<bool>() : nullptr;
    fault = StateOf(c.fault).record;
  }

  // See OpTraits::skips_after_fault.
  TESSERA_HOST_DEVICE bool TakesStep() const {
    return (apply == nullptr || *apply) && (fault == nullptr || fault->failed == 0);
  }

  const FaultRecord* fault;
  const double* learning_rate;
  const int64_t* steps;
  const bool* apply;
};

// The arrays of one model parameter. A half-precision parameter keeps its state in float32, so that
// small squared gradients do not underflow.
template <typename T>
struct UpdatedArrays {
  UpdatedArrays() = default;
  UpdatedArrays(const UpdateRule& rule, const KernelContext& c, int i)
      : value(c.input(i).as<T>()),
        gradient(c.input((rule.slots + 1) * rule.count + i).as<T>()),
        new_value(c.output(i).as<T>()),
        size(c.input(i).size()) {
    for (int slot = 0; slot < rule.slots; ++slot) {
      state[slot] = c.input((slot + 1) * rule.count + i).as<ComputeType<T>>();
      new_state[slot] = c.output((slot + 1) * rule.count + i).as<ComputeType<T>>();
    }
  }

  const T* value = nullptr;
  const T* gradient = nullptr;
  T* new_value = nullptr;
  int64_t size = 0;
  const ComputeType<T>* state[2] = {};
  ComputeType<T>* new_state[2] = {};
};

template <typename T, int kSlots>
class Updater {
  using C = ComputeType<T>;

 public:
  TESSERA_HOST_DEVICE Updater(const UpdateRule& rule, const UpdateScalars& scalars)
      : beta1_(rule.beta1),
        beta2_(rule.beta2),
        rest1_(1 - rule.beta1),
        rest2_(1 - rule.beta2),
        epsilon_(rule.epsilon),
        l2_(rule.l2),
        kept_(1 - *scalars.learning_rate * rule.decay),
        rate_(*scalars.learning_rate) {
    if constexpr (kSlots == 2) {
      const C step = C(*scalars.steps + 1);
      rate_ /= -std::expm1(step * C(rule.log_beta1));
      root_scale_ = 1 / std::sqrt(-std::expm1(step * C(rule.log_beta2)));
    }
  }

  [[gnu::always_inline]] TESSERA_HOST_DEVICE void Apply(const UpdatedArrays<T>& a,
                                                        int64_t i) const {
    const C value = a.value[i];
    const C gradient = C(a.gradient[i]) + l2_ * value;
    C change = gradient;
    if constexpr (kSlots == 1) change = a.new_state[0][i] = beta1_ * a.state[0][i] + gradient;
    if constexpr (kSlots == 2) {
      const C mean = beta1_ * a.state[0][i] + rest1_ * gradient;
      const C square = beta2_ * a.state[1][i] + rest2_ * gradient * gradient;
      a.new_state[0][i] = mean;
      a.new_state[1][i] = square;
      change = mean / (std::sqrt(square) * root_scale_ + epsilon_);
    }
    a.new_value[i] = T(kept_ * value - rate_ * change);
  }

  TESSERA_HOST_DEVICE static void Skip(const UpdatedArrays<T>& a, int64_t i) {
    a.new_value[i] = a.value[i];
    if constexpr (kSlots > 0) a.new_state[0][i] = a.state[0][i];
    if constexpr (kSlots > 1) a.new_state[1][i] = a.state[1][i];
  }

 private:
  C beta1_, beta2_, rest1_, rest2_, epsilon_, l2_, kept_, rate_;
  C root_scale_ = 1;
};

// Calls `visit(T{}, std::integral_constant<int, slots>{})`.
template <typename Visitor>
void VisitUpdate(DType dtype, int slots, const Visitor& visit) {
  VisitDType<kFloatingTypes>(dtype, [&]<typename T>(T) {
    if (slots == 0) visit(T{}, std::integral_constant<int, 0>());
    if (slots == 1) visit(T{}, std::integral_constant<int, 1>());
    if (slots == 2) visit(T{}, std::integral_constant<int, 2>());
  });
}

// (a - b) times a scalar and a factor.
template <typename T>
struct ScaledDifferenceOf {
  using C = ComputeType<T>;

  ScaledDifferenceOf(double by, const KernelContext& c)
      : a(c.input(0).as<T>()),
        b(c.input(1).as<T>()),
        scalar(c.input(2).as<T>()),
        out(c.output().as<T>()),
        factor(by) {}
  [[gnu::always_inline]] TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    out[i] = T((C(a[i]) - C(b[i])) * (C(*scalar) * factor));
  }

  const T *a, *b, *scalar;
  T* out;
  C factor;
};

// The mean of the values whose label is not kIgnoredLabel, and each value's weight in it. A worker
// takes the elements from `first` on that are `step` apart.
template <typename T>
struct LabelledMeanOf {
  using C = ComputeType<T>;
  struct Totals {
    TESSERA_HOST_DEVICE Totals operator+(Totals other) const {
      return {sum + other.sum, count + other.count};
    }

    double sum;
    int64_t count;
  };

  explicit LabelledMeanOf(const KernelContext& c)
      : values(c.input(0).as<T>()),
        labels(c.input(1)),
        size(c.input(0).size()),
        mean(c.output(0).as<T>()),
        weights(c.output(1).as<T>()) {}

  TESSERA_HOST_DEVICE Totals Add(int64_t first, int64_t step) const {
    Totals totals = {};
    for (int64_t i = first; i < size; i += step) {
      if (labels[i] != kIgnoredLabel) totals = totals + Totals{C(values[i]), 1};
    }
    return totals;
  }

  TESSERA_HOST_DEVICE void Write(Totals all, int64_t first, int64_t step) const {
    // A batch that is all padding must not put NaN into the weights. The mean of nothing is NaN.
    const double count = all.count == 0 && size > 0 ? 1 : static_cast<double>(all.count);
    if (first == 0) *mean = T(C(all.sum / count));
    const C weight = C(1 / count);
    for (int64_t i = first; i < size; i += step) {
      weights[i] = T(labels[i] == kIgnoredLabel ? 0 : weight);
    }
  }

  const T* values;
  Indices labels;
  int64_t size;
  T* mean;
  T* weights;
};

namespace cpu {
absl::Status Update(Target, const UpdateRule& rule, const KernelContext& context);
absl::Status ScaledDifference(Target, double factor, const KernelContext& context);
absl::Status LabelledMean(Target, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Update(Target, const UpdateRule& rule, const KernelContext& context);
absl::Status ScaledDifference(Target, double factor, const KernelContext& context);
absl::Status LabelledMean(Target, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
