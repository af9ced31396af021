#pragma once

#include "tessera/ops/kernels/strides.h"

namespace tessera::internal::cpu {

// Writes out `count` elements of one operand of `walk`, from position `begin` on.
void Expand(const Walk& walk, int operand, const TensorView& from, int64_t begin, int64_t count,
            void* to);

}  // namespace tessera::internal::cpu
