// Tags that select a back end. Each family declares its kernels under the same names in the
// namespaces cpu and cuda, with that namespace's Target as the first parameter. An op forwards the
// tag that it was given, and argument-dependent lookup finds the matching kernel.
#pragma once

#include "tessera/internal/dtype_sets.h"
#include "tessera/runtime/kernel.h"

namespace tessera::internal {

namespace cpu {
struct Target {};
}  // namespace cpu

namespace cuda {
struct Target {};
}  // namespace cuda

}  // namespace tessera::internal
