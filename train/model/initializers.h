#pragma once

#include <cmath>

#include "tessera/ops/ops.h"
#include "tessera/train/parameter.h"

namespace tessera::internal {

inline Parameter::Initializer UniformWithin(double bound) {
  return [bound](const Generator& random, const Shape& shape) {
    return (random.Uniform(shape) * 2 - 1) * bound;
  };
}

// PyTorch's default for a layer whose fan-in is `inputs`.
inline Parameter::Initializer UniformFor(int64_t inputs) {
  return UniformWithin(inputs > 0 ? 1 / std::sqrt(static_cast<double>(inputs)) : 0);
}

inline Parameter::Initializer FilledWith(int value, DType dtype = DType::kFloat32) {
  return [=](const Generator&, const Shape& shape) { return Fill(shape, value, dtype); };
}

}  // namespace tessera::internal
