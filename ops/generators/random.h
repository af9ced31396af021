// Counter-based random numbers. Every step is an integer operation, a fused multiply-add, a
// division or a square root, which CPUs and GPUs round alike, so all devices give the same bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "tessera/runtime/dtype.h"

namespace tessera::internal {

struct RandomWords {
  TESSERA_HOST_DEVICE uint64_t Wide(int half) const {
    return uint64_t{word[2 * half]} << 32 | word[2 * half + 1];
  }
  uint32_t word[4];
};

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3").
TESSERA_HOST_DEVICE RandomWords Philox(uint64_t seed, uint64_t stream, uint64_t index) {
  RandomWords x = {
      {uint32_t(index), uint32_t(index >> 32), uint32_t(stream), uint32_t(stream >> 32)}};
  auto key0 = uint32_t(seed);
  auto key1 = uint32_t(seed >> 32);
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const uint64_t p0 = uint64_t{0xD2511F53} * x.word[0];
    const uint64_t p1 = uint64_t{0xCD9E8D57} * x.word[2];
    x = {{uint32_t(p1 >> 32) ^ x.word[1] ^ key0, uint32_t(p1),
          uint32_t(p0 >> 32) ^ x.word[3] ^ key1, uint32_t(p0)}};
  }
  return x;
}

// In [0, 1), with as many bits as T holds, so that storing it cannot round up to 1.
template <typename T>
TESSERA_HOST_DEVICE ComputeType<T> UnitInterval(uint64_t bits) {
  constexpr int kBits = std::is_same_v<T, double>    ? 53
                        : std::is_same_v<T, float>   ? 24
                        : std::is_same_v<T, Float16> ? 11
                                                     : 8;
  using F = ComputeType<T>;
  return static_cast<F>(static_cast<int64_t>(bits >> (64 - kBits))) / F(int64_t{1} << kBits);
}

// A product that no compiler can fuse with a later sum.
template <typename F>
TESSERA_HOST_DEVICE F Times(F a, F b) {
  return std::fma(a, b, F{0});
}

// The logarithm of x in (0, 1]. With x = m 2^e, it is 2 atanh((m - 1) / (m + 1)) + e ln 2.
template <typename F>
TESSERA_HOST_DEVICE F PortableLog(F x) {
  int exponent = 0;
  F mantissa = std::frexp(x, &exponent);
  if (mantissa < F(M_SQRT1_2)) {
    mantissa += mantissa;
    --exponent;
  }
  const F z = (mantissa - 1) / (mantissa + 1);
  F series = 0;
  for (int k = sizeof(F) == 8 ? 21 : 9; k > 0; k -= 2)
    series = std::fma(series, Times(z, z), 2 / F(k));
  return std::fma(F(exponent), F(M_LN2), Times(series, z));
}

// The sine of an angle in [-pi/2, pi/2], by its Taylor series.
template <typename F>
TESSERA_HOST_DEVICE F PortableSin(F x) {
  F series = 1;
  for (int k = sizeof(F) == 8 ? 21 : 13; k > 1; k -= 2) {
    series = std::fma(Times(series, Times(x, x)), -1 / F(k * (k - 1)), F{1});
  }
  return Times(series, x);
}

// The Box-Muller transform. The angle is drawn from [-pi/2, pi/2), where its sine has the same
// distribution as over a full circle.
template <typename F>
TESSERA_HOST_DEVICE F StandardNormal(const RandomWords& bits) {
  const F radius = std::sqrt(Times(F{-2}, PortableLog(1 - UnitInterval<F>(bits.Wide(0)))));
  return Times(radius, PortableSin(Times(UnitInterval<F>(bits.Wide(1)) - F(0.5), F(M_PI))));
}

// Returns element `index` of a random permutation of [0, count). A Feistel network permutes a range
// whose size is a power of four, and is applied again until the result is below `count` (cycle
// walking).
TESSERA_HOST_DEVICE uint64_t Permute(uint64_t seed, uint64_t stream, uint64_t index,
                                     uint64_t count) {
  int half = 3;
  while ((uint64_t{1} << 2 * half) < count) ++half;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    uint64_t left = index >> half;
    uint64_t right = index & mask;
    for (uint64_t round = 0; round < 8; ++round) {
      const uint64_t mixed = (left + Philox(seed, stream, round << 32 | right).word[0]) & mask;
      left = right;
      right = mixed;
    }
    index = left << half | right;
  } while (index >= count);
  return index;
}

}  // namespace tessera::internal
