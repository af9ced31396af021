// The product of one row with a matrix, as when a language model takes one token.
#pragma once

#include "tessera/ops/libraries/gemm.h"

namespace tessera::internal::cpu {

// `a` must be one row of adjacent elements, and `adds_to_c` false. A column of the result does not
// depend on which other columns are computed with it.
void MultiplyOneRow(const Gemm<float>& gemm);

}  // namespace tessera::internal::cpu
