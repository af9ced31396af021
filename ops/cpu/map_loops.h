#pragma once

#include "tessera/ops/kernels/elementwise.h"

namespace tessera::internal::cpu {

// Applies one op at one dtype to `count` adjacent elements. `out` may be one of the inputs.
using MapLoop = void (*)(const void* const* inputs, void* out, int64_t count, const FaultSink&);
using MapLoops = const MapLoop (*)[kDTypeCount];

// No op of this size is worth handing to another thread.
inline constexpr int64_t kSerialElements = 8192;

struct AllMapLoops {
  MapLoops Of(UnaryOps) const { return unary; }
  MapLoops Of(ArithmeticOps) const { return arithmetic; }
  MapLoops Of(LogicOps) const { return logic; }
  MapLoops Of(CastOps) const { return cast; }

  MapLoops unary, arithmetic, logic, cast;
};

// For the best instruction set that this processor has.
AllMapLoops ChooseMapLoops();

}  // namespace tessera::internal::cpu
