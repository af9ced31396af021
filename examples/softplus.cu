#include "softplus.h"

__global__ void SoftplusKernel(const float* x, float* y, int64_t size) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < size) y[i] = Softplus(x[i]);
}

// Launching on the slice's stream keeps the kernel in order, and on the slice's SMs.
absl::Status SoftplusOnCuda(const tessera::KernelContext& context) {
  const int64_t size = context.output().size();
  SoftplusKernel<<<(size + 255) / 256, 256, 0, static_cast<cudaStream_t>(context.cuda.stream)>>>(
      context.input(0).as<float>(), context.output().as<float>(), size);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? absl::OkStatus() : absl::InternalError(cudaGetErrorString(error));
}
