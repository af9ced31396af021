// Convolutions in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/convolution/kernels.h"

namespace tessera::internal::hlo {

// Between the layout in which an image or a filter is stored, and that with its channels first.
Value ChannelsFirst(const Value& x, bool is_stored_last);
Value AsStored(const Value& x, bool is_stored_last);

Value LowerConvolution(const LoweringContext& context, const ConvParams& params);

}  // namespace tessera::internal::hlo
