// tessera's C++ API, which train.h and testing.h add to. To learn it, read context.h, tensor.h,
// device_scope.h and ops.h first.
#pragma once

#include "tessera/autodiff/function.h"
#include "tessera/autodiff/tape.h"
#include "tessera/autodiff/variable.h"
#include "tessera/base/version.h"
#include "tessera/collective/collective.h"
#include "tessera/collective/group.h"
#include "tessera/config/device_spec.h"
#include "tessera/embed/allocator.h"
#include "tessera/embed/guest_scope.h"
#include "tessera/embed/interchange.h"
#include "tessera/embed/profiler.h"
#include "tessera/io/onnx.h"
#include "tessera/io/safetensors.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/context.h"
#include "tessera/runtime/device_scope.h"
#include "tessera/runtime/tensor.h"
