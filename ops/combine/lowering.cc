#include "tessera/ops/combine/lowering.h"

#include "tessera/ops/reduction/lowering.h"

namespace tessera::internal::hlo {

Values LowerCombine(const LoweringContext& context, const CombineRule& rule) {
  const size_t inputs_in_part = context.inputs.size() / rule.parts;
  const size_t outputs_in_part = context.outputs.size() / rule.parts;
  Values results;
  for (size_t first = 0; first < context.inputs.size(); first += inputs_in_part) {
    Value merged = ToAccumulatorType(context.input(first));
    for (size_t i = 1; i < inputs_in_part; ++i) {
      merged = MergeOf(rule.merge)(merged, ToAccumulatorType(context.input(first + i)));
    }
    if (rule.divisor != 1) merged = merged / OptimizationBarrier(ScalarLike(merged, rule.divisor));
    results.insert(results.end(), outputs_in_part, merged);
  }
  return results;
}

}  // namespace tessera::internal::hlo
