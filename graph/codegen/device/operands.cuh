// Access to operands, for all generated kernels.
#pragma once

#include "tessera/graph/codegen/device/instructions.cuh"

namespace tessera::internal::generated {

inline constexpr int kWarp = 32;

constexpr int DivideUp(int a, int b) { return (a + b - 1) / b; }
constexpr int Least(int a, int b) { return a < b ? a : b; }
constexpr int Clamp(int x, int low, int high) { return x < low ? low : Least(x, high); }
// Marks a number that may become an argument. See KernelFamilies.
constexpr int Size(int number) { return number; }

template <typename To, typename From>
To BitCast(const From& from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

inline float MinusInfinity() { return BitCast<float>(0xFF800000); }

// Each slot holds an address, the bits of a host scalar, or a size.
template <int kSlots>
struct Arguments {
  template <typename T>
  T* At(int slot) const {
    return reinterpret_cast<T*>(slots[slot]);
  }
  template <typename T>
  T Scalar(int slot) const {
    return BitCast<T>(slots[slot]);
  }

  uint64_t slots[kSlots];
};

// Adjacent elements that are loaded and stored together. A Pack has no extra alignment, so that it
// can live in registers.
template <typename T, int kCount>
struct Pack {
  T at[kCount];
};

template <int kBytes>
struct alignas(kBytes < 16 ? kBytes : 16) Words {
  using Word =
      std::conditional_t<kBytes == 1, uint8_t, std::conditional_t<kBytes == 2, uint16_t, uint32_t>>;
  Word at[kBytes / sizeof(Word)];
};

// Load and Store need an address that is aligned to the pack's size or to 16 bytes, whichever is
// less.
template <int kCount, typename T>
Pack<T, kCount> Load(const T* from) {
  const auto words = *reinterpret_cast<const Words<sizeof(T) * kCount>*>(from);
  return BitCast<Pack<T, kCount>>(words);
}
template <int kCount, typename T>
void Store(T* to, const Pack<T, kCount>& pack) {
  *reinterpret_cast<Words<sizeof(T) * kCount>*>(to) = BitCast<Words<sizeof(T) * kCount>>(pack);
}

// Prefetches a small operand into the L2 cache. Each thread of the grid takes one 128-byte line.
inline void Prefetch(const char* operand, int bytes) {
  const int offset = (blockIdx.x * blockDim.x + threadIdx.x) * 128;
  if (blockIdx.x < 1024 && offset < bytes) PrefetchLine(operand + offset);
}

}  // namespace tessera::internal::generated
