// The ops that normalize rows, in StableHLO. They compute half types in float32.
#pragma once

#include "tessera/device/stablehlo/program.h"

namespace tessera::internal::hlo {

// Each row's largest element. It is arbitrary if the row holds a NaN.
Value RowMaxima(const Value& x);

Value LowerSoftmax(const Value& logits);
Value LowerLogSoftmax(const Value& logits);
Values LowerCrossEntropy(const LoweringContext& context, bool ignores_label);
Value LowerLayerNorm(const LoweringContext& context, double epsilon);

}  // namespace tessera::internal::hlo
