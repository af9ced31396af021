// Convolutions in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/convolution/kernels.h"

namespace tessera::internal::hlo {

// ChannelsFirst transposes an image or a filter from its stored layout to channels-first, and
// AsStored transposes it back. `is_stored_last` says whether the stored layout is channels-last.
Value ChannelsFirst(const Value& x, bool is_stored_last);
Value AsStored(const Value& x, bool is_stored_last);

Value LowerConvolution(const LoweringContext& context, const ConvParams& params);

}  // namespace tessera::internal::hlo
