#include "tessera/ops/training/lowering.h"

namespace tessera::internal::hlo {
namespace {

struct StepScalars {
  Value learning_rate;  // float64
  Value steps;          // int64
};

// `old` holds one parameter followed by its optimizer state. Returns the new values in that order.
Values TakeStep(const Values& old, const Value& raw_gradient, const UpdateRule& rule,
                const StepScalars& scalars) {
  const Value value = Widen(old[0]);
  const Value gradient = Widen(raw_gradient) + value * rule.l2;
  Value rate = Convert(scalars.learning_rate, value.type);
  Value change = gradient;
  Values state;
  if (rule.slots == 1) {
    change = old[1] * rule.beta1 + gradient;
    state = {change};
  } else if (rule.slots == 2) {
    const Value step = Convert(scalars.steps + 1, value.type);
    const Value mean = old[1] * rule.beta1 + gradient * (1 - rule.beta1);
    const Value square = old[2] * rule.beta2 + gradient * (1 - rule.beta2) * gradient;
    const Value root_scale = 1 / Sqrt(-Expm1(step * rule.log_beta2));
    rate = rate / -Expm1(step * rule.log_beta1);
    change = mean / (Sqrt(square) * root_scale + rule.epsilon);
    state = {mean, square};
  }
  const Value kept = Convert(1 - scalars.learning_rate * rule.decay, value.type);
  state.insert(state.begin(), Convert(kept * value - rate * change, old[0].type));
  return state;
}

}  // namespace

Values LowerUpdate(const LoweringContext& context, const UpdateRule& rule) {
  const auto outputs = static_cast<size_t>(rule.output_count());
  const auto rest = absl::MakeConstSpan(context.inputs).subspan(outputs + rule.count);
  const StepScalars scalars = {Reshape(rest[0], {}), Reshape(rest[1], {})};
  Values results(outputs);
  for (int i = 0; i < rule.count; ++i) {
    Values old;
    for (int slot = 0; slot <= rule.slots; ++slot)
      old.push_back(context.input(slot * rule.count + i));
    const Values updated = TakeStep(old, context.input(outputs + i), rule, scalars);
    for (int slot = 0; slot <= rule.slots; ++slot) {
      results[slot * rule.count + i] =
          rest.size() > 2 ? Select(Reshape(rest[2], {}), updated[slot], old[slot]) : updated[slot];
    }
  }
  return results;
}

Values LowerLabelledMean(const LoweringContext& context) {
  const Value values = Flatten(Convert(context.input(0), DType::kFloat64));
  const Value is_labelled =
      NotEqual(Flatten(Convert(context.input(1), DType::kInt64)), kIgnoredLabel);
  Value count = Convert(Sum(Convert(is_labelled, DType::kInt64), {0}), values.type);
  // A batch that is all padding must not put NaN into the weights. The mean of nothing is NaN.
  if (values.size() > 0) count = Select(Equal(count, 0), 1, count);
  return {Sum(Select(is_labelled, values, 0), {0}) / count, Select(is_labelled, 1 / count, 0)};
}

}  // namespace tessera::internal::hlo
