// Scans and top-k in StableHLO.
#pragma once

#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/sequence/kernels.h"

namespace tessera::internal::hlo {

Value LowerScan(const Value& x, const ScanParams& params);
Value LowerTopIndices(const Value& x, int64_t k, bool largest);

}  // namespace tessera::internal::hlo
