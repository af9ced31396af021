// Wrappers for PTX instructions and intrinsics. All other device code is plain C++, so a test can
// replace this file and run generated kernels on a CPU.
#pragma once

#include "tessera/graph/codegen/device/map_op.cuh"

namespace tessera::internal::generated {

// Programmatic dependent launch: a kernel may start while the previous one is still running. Until
// it has called WaitForEarlierKernels, it may read only memory that the graph never writes, such as
// weights.
inline void LetNextKernelStart() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
inline void WaitForEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

inline char* SharedMemory() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}
inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// A barrier for a subset of kThreads of the block's threads. `team` is 0 or 1.
template <int kThreads>
void MeetThreads(int team) {
  if (team == 0) asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
  if (team == 1) asm volatile("bar.sync 2, %0;" ::"n"(kThreads) : "memory");
}

template <typename T>
T ShuffleXor(T value, int distance) {
  return __shfl_xor_sync(0xFFFFFFFF, value, distance);
}

// An approximate exp(x), for x <= 0.
inline float FastExp(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.4426950408889634F));
  return power;
}

inline void PrefetchLine(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Loads 16 bytes without caching them in L1, for data that no other thread of the SM needs. The
// compiler cannot move the load across WaitForEarlierKernels.
inline void LoadOnce(uint32_t (&words)[4], const void* from) {
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from)
               : "memory");
}

// Loads 16 bytes of shared memory. The load is volatile so that the compiler cannot hoist it out of
// a loop, which would spill registers.
inline void LoadAgain(uint32_t (&words)[4], const void* from) {
  asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(from)));
}

// Starts an asynchronous copy of 4 or 16 bytes to shared memory. If `is_there` is false, it writes
// zeros instead.
template <int kBytes>
void StartCopy(void* to, const void* from, bool is_there) {
  const int bytes = is_there ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)),
                 "l"(from), "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(SharedAddress(to)), "l"(from),
                 "r"(bytes));
  }
}
inline void EndCopyGroup() { asm volatile("cp.async.commit_group;"); }
template <int kLeftRunning>
void WaitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLeftRunning) : "memory");
}

// Rounds two floats to T and packs them into one word, with `first` in the lower half.
template <typename T>
uint32_t RoundPair(float first, float second) {
  uint32_t word;
  if constexpr (std::is_same_v<T, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  }
  return word;
}

// Loads four 8 by 8 matrices of 16-bit elements. Each lane passes the address of one row.
template <bool kTransposes>
void LoadFragments(uint32_t (&to)[4], const void* row) {
#define TESSERA_LDMATRIX(suffix)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                         \
               : "r"(SharedAddress(row))                                                    \
               : "memory")
  if constexpr (kTransposes) {
    TESSERA_LDMATRIX(".trans");
  } else {
    TESSERA_LDMATRIX("");
  }
}

// A warp adds the product of a 16 by 16 and a 16 by 8 matrix to `sums`.
template <typename T>
void MultiplyFragments(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define TESSERA_MMA(type)                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, BFloat16>) {
    TESSERA_MMA("bf16");
  } else {
    TESSERA_MMA("f16");
  }
}

// The rest of this file needs Hopper. Four warps (a warpgroup) multiply tiles in shared memory,
// whose rows have 64 elements and are swizzled: 16-byte chunk c of row r is stored at chunk c ^ (r
// % 8).

// The instruction's operand list depends on kColumns, so kernel_source.cc generates the
// specialization that a kernel needs.
template <typename T, int kColumns>
void Wgmma(float (&sums)[kColumns / 2], uint64_t a, uint64_t b);

// Starts adding `a`, of 64 rows, times the transpose of `b` to `sums`.
template <typename T, int kColumns>
void StartTileProduct(float (&sums)[kColumns / 2], const char* a, const char* b) {
  const auto describe = [](const char* tile) {
    constexpr uint64_t kSwizzled = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | 1 << 16;
    return kSwizzled | (SharedAddress(tile) & 0x3FFFF) / 16;
  };
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    Wgmma<T, kColumns>(sums, describe(a) + 2 * part, describe(b) + 2 * part);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kLeftRunning, int kCount>
void WaitForTileProducts(float (&sums)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLeftRunning) : "memory");
  if (kLeftRunning > 0) return;
  // The compiler must not read the sums any earlier.
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// A barrier in shared memory ends a phase once `count` threads and all expected bytes have arrived.
inline void InitializeBarrier(uint64_t* barrier, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(SharedAddress(barrier)), "r"(count));
}
inline void ShowBarriersToCopyEngine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
inline void Arrive(uint64_t* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(SharedAddress(barrier)) : "memory");
}
// Adds `bytes` to the bytes that the current phase waits for, and counts as the caller's arrival.
inline void ExpectBytes(uint64_t* barrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(SharedAddress(barrier)),
      "r"(bytes)
      : "memory");
}
// Waits until the phase with this parity has ended.
inline void WaitForPhase(uint64_t* barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; again:"
      "  mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "  @!done bra again; }" ::"r"(SharedAddress(barrier)),
      "r"(parity)
      : "memory");
}

// A TMA descriptor, encoded by cuda/tensor_maps.cc. Elements outside the array are read as zeros.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};
struct TensorMaps {
  TensorMap rows;
  TensorMap weights;
};

inline void PrefetchMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

inline void CopyBox(void* to, const TensorMap& map, uint64_t* barrier, int channel, int tap,
                    int line) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(SharedAddress(to)),
      "l"(&map), "r"(SharedAddress(barrier)), "r"(channel), "r"(tap), "r"(line)
      : "memory");
}

// An im2col copy: the pixel at (dx, dy) within each of a run of consecutive windows, the first of
// which starts at (x, y).
inline void CopyPixels(void* to, const TensorMap& map, uint64_t* barrier, int channel, int x, int y,
                       int image, uint16_t dx, uint16_t dy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(SharedAddress(to)),
      "l"(&map), "r"(SharedAddress(barrier)), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx),
      "h"(dy)
      : "memory");
}

}  // namespace tessera::internal::generated
