// What the source of a generated kernel may use.
#pragma once

#include "tessera/graph/codegen/device/attention.cuh"
#include "tessera/graph/codegen/device/few_rows.cuh"
#include "tessera/graph/codegen/device/small_product.cuh"
#include "tessera/graph/codegen/device/tiles.cuh"
#include "tessera/ops/elementwise/cast.h"
#include "tessera/ops/elementwise/logic.h"
#include "tessera/ops/elementwise/math.h"
#include "tessera/ops/elementwise/unary.h"

using namespace tessera;
using namespace tessera::internal;
using namespace tessera::internal::generated;
