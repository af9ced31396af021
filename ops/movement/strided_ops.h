#pragma once

#include "tessera/runtime/attrs.h"
#include "tessera/runtime/tensor.h"

namespace tessera::internal {

// A strided slice of an array of shape `whole`. Along each axis it selects `size` elements,
// starting at `begin` and `step` apart. A step may be negative. Every selected element must be in
// bounds.
struct Lattice {
  Ints whole;
  Ints begin;
  Ints size;
  Ints step;
};

Tensor TakeLattice(const Tensor& x, const Lattice& lattice);
// Returns zeros of shape `lattice.whole`, with `x` written to the selected elements.
Tensor PlaceOnLattice(const Tensor& x, const Lattice& lattice);

}  // namespace tessera::internal
