#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include "running_sum.h"

namespace {

__global__ void Square(const float* in, float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = in[i] * in[i];
}

// Without this, Thrust would take its workspace from cudaMalloc, outside the slice.
struct Workspace {
  using value_type = char;
  char* allocate(std::ptrdiff_t bytes) { return static_cast<char*>(memory.allocate(bytes)); }
  void deallocate(char* block, size_t) { memory.free(block); }

  const DeviceMemory& memory;
};

}  // namespace

void RunningSumOfSquares(const float* in, float* out, int count, void* stream,
                         const DeviceMemory& memory) {
  const auto on = static_cast<cudaStream_t>(stream);
  Square<<<(count + 255) / 256, 256, 0, on>>>(in, out, count);
  Workspace workspace = {memory};
  thrust::inclusive_scan(thrust::cuda::par_nosync(workspace).on(on), out, out + count, out);
}
