// Reading and moving elements whose type a kernel does not know.
#pragma once

#include <cstdint>

#include "tessera/runtime/kernel.h"

namespace tessera::internal {

// The label of a row that a training loss leaves out, as in PyTorch.
inline constexpr int64_t kIgnoredLabel = -100;

// Reads a tensor of int32, int64 or uint8 indices as int64.
struct Indices {
  explicit Indices(const TensorView& view) : data(view.data), dtype(view.dtype) {}
  TESSERA_HOST_DEVICE int64_t operator[](int64_t i) const {
    if (dtype == DType::kInt32) return static_cast<const int32_t*>(data)[i];
    if (dtype == DType::kInt64) return static_cast<const int64_t*>(data)[i];
    return static_cast<const uint8_t*>(data)[i];
  }

  const void* data;
  DType dtype;
};

// An opaque unit of kBytes bytes, for kernels that copy elements without interpreting them.
template <size_t kBytes>
struct alignas(kBytes) Word {
  unsigned char bytes[kBytes];
};

template <typename Visitor>
auto VisitWord(size_t bytes, const Visitor& visit) {
  if (bytes == 16) return visit(Word<16>());
  if (bytes == 8) return visit(Word<8>());
  if (bytes == 4) return visit(Word<4>());
  return bytes == 2 ? visit(Word<2>()) : visit(Word<1>());
}

// The largest word that divides all of `sizes`, which are byte counts and addresses.
template <typename... Sizes>
size_t WidestWord(Sizes... sizes) {
  const auto bits = (16 | ... | uintptr_t(sizes));
  return bits & -bits;
}

}  // namespace tessera::internal
