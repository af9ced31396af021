// The arithmetic of custom_op.cc's op, which both of its kernels share.
#pragma once

#include <cmath>

#include "tessera/runtime/kernel.h"

TESSERA_HOST_DEVICE float Softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

absl::Status SoftplusOnCuda(const tessera::KernelContext& context);
