// The ops and layers of neural networks, on top of tessera.h. They have a header of their own so
// that their names, such as Conv and Softplus, cannot collide with the names of an app that does
// not use them.
#pragma once

#include "tessera/ops/array.h"
#include "tessera/ops/math.h"
#include "tessera/ops/nn.h"
#include "tessera/train.h"
#include "tessera/train/nn.h"
