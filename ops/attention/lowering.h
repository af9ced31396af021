// Attention in StableHLO. Whether the matrix of all scores is ever stored is the plug-in's choice.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/attention/kernels.h"

namespace tessera::internal::hlo {

Value LowerAttention(const LoweringContext& context, const AttentionParams& params);

}  // namespace tessera::internal::hlo
