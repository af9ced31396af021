// The fused optimizers and losses in StableHLO. kernels.h describes their inputs.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/training/kernels.h"

namespace tessera::internal::hlo {

Values LowerUpdate(const LoweringContext& context, const UpdateRule& rule);
Values LowerLabelledMean(const LoweringContext& context);

}  // namespace tessera::internal::hlo
