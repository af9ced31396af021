// What all CUDA kernels share: launching, and wide memory accesses.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>

#include "tessera/base/exit_guard.h"
#include "tessera/base/shared_library.h"
#include "tessera/ops/support/targets.h"
#include "tessera/runtime/kernel.h"

namespace tessera::internal::cuda {

inline constexpr int kBlock = 256;
inline constexpr int kWarp = 32;

__host__ __device__ constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The least power of two that is at least `count`, kept within [low, high].
constexpr int PowerOfTwoFor(int64_t count, int low, int high) {
  while (low < high && low < count) low *= 2;
  return low;
}

inline const char* LaunchRemedy(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "Free memory on the card, or reserve less of it.";
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidPtx:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return "This build has no machine code for the card, and the driver cannot compile its PTX. "
             "Upgrade the driver to the toolkit's version, or use tessera's package.";
    default:
      return "Check the card and its driver with nvidia-smi.";
  }
}

inline absl::Status LaunchStatus(cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();
  return absl::Status(error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                                         : absl::StatusCode::kInternal,
                      std::string("CUDA refused the kernel: ") + cudaGetErrorString(error) + ". " +
                          LaunchRemedy(error));
}

// The driver is loaded by the time that anything is launched.
inline decltype(&cuLaunchKernel) DriverLaunch() {
  static const auto launch =
      SharedLibrary("libcuda.so.1").Require<decltype(&cuLaunchKernel)>("cuLaunchKernel");
  return launch;
}

struct Grid {
  Grid(int64_t x, int y = 1) : x(x), y(y) {}
  int64_t x;
  int y;
};

// A kernel's handle on each card. Keeping it saves the runtime's look-up at every launch.
template <auto kKernel>
std::atomic<cudaFunction_t> kernel_handles[64];

template <auto kKernel, typename... Parameters>
absl::Status LaunchAs(void (*)(Parameters...), const KernelContext& context, Grid blocks,
                      dim3 threads, const std::type_identity_t<Parameters>&... arguments) {
  if (blocks.x == 0) return absl::OkStatus();
  if (blocks.x > INT32_MAX || context.cuda.ordinal >= 64)
    return LaunchStatus(cudaErrorInvalidConfiguration);
  std::atomic<cudaFunction_t>& cached = kernel_handles<kKernel>[context.cuda.ordinal];
  cudaFunction_t function = cached.load(std::memory_order_acquire);
  if (function == nullptr) {
    const cudaError_t error =
        cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(kKernel));
    if (error != cudaSuccess) return LaunchStatus(error);
    GuardAgainstNewExitHandlers();
    cached.store(function, std::memory_order_release);
  }
  const void* pointers[] = {&arguments...};
  // The driver's error codes are the runtime's.
  return LaunchStatus(static_cast<cudaError_t>(DriverLaunch()(
      function, blocks.x, blocks.y, 1, threads.x, threads.y, 1, 0,
      static_cast<CUstream>(context.cuda.stream), const_cast<void**>(pointers), nullptr)));
}

template <auto kKernel, typename... Arguments>
absl::Status Launch(const KernelContext& context, Grid blocks, dim3 threads,
                    const Arguments&... arguments) {
  return LaunchAs<kKernel>(decltype(kKernel){}, context, blocks, threads, arguments...);
}

__device__ inline int64_t ThreadIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// Adjacent elements that are loaded or stored in one vector access, or in a few of 16 bytes each.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  static bool Fits(const void* address) {
    return reinterpret_cast<uintptr_t>(address) % alignof(Pack) == 0;
  }

  // If `count` is kCount, the address must be aligned. Fewer elements are accessed one by one.
  __device__ static Pack Load(const T* from, int count) {
    if (count == kCount) return *reinterpret_cast<const Pack*>(from);
    Pack pack = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) pack.at[i] = from[i];
    }
    return pack;
  }

  __device__ void Store(T* to, int count) const {
    if (count == kCount) return void(*reinterpret_cast<Pack*>(to) = *this);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) to[i] = at[i];
    }
  }

  T at[kCount];
};

template <typename F>
__global__ void EachKernel(const __grid_constant__ F f, int64_t count) {
  if (ThreadIndex() < count) f(ThreadIndex());
}

struct Each {
  template <typename F>
  static absl::Status Run(const KernelContext& context, int64_t count, int64_t, const F& f) {
    return Launch<EachKernel<F>>(context, DivideUp(count, kBlock), kBlock, f, count);
  }
};

}  // namespace tessera::internal::cuda
