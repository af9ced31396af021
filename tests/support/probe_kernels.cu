#include "tessera/tests/support/probe_kernels.h"

namespace tessera {
namespace {

struct Signals {
  int open;
  int started[512];
};
volatile Signals* signals = nullptr;

__global__ void WaitKernel(volatile Signals* shared) {
  if (threadIdx.x == 0) {
    shared->started[blockIdx.x] = 1;
    __threadfence_system();
    for (int i = 0; i < 200000 && shared->open == 0; ++i) __nanosleep(100000);
  }
  __syncthreads();
}

__global__ void MarkKernel(int* marks) {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  marks[sm] = 1;
  __nanosleep(20000);
}

absl::Status LastError() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? absl::OkStatus() : absl::InternalError(cudaGetErrorString(error));
}

}  // namespace

absl::Status WaitOnCard(const KernelContext& c) {
  if (signals == nullptr)
    cudaHostAlloc(const_cast<Signals**>(&signals), sizeof(Signals), cudaHostAllocMapped);
  *const_cast<Signals*>(signals) = {};
  int threads_per_sm = 0;
  cudaDeviceGetAttribute(&threads_per_sm, cudaDevAttrMaxThreadsPerMultiProcessor, c.cuda.ordinal);
  const bool fill = c.attrs.Get<bool>("fill_sms");
  const int blocks = fill ? 2 * c.cuda.sm_count : 1;
  const auto stream = static_cast<cudaStream_t>(c.cuda.stream);
  WaitKernel<<<blocks, fill ? threads_per_sm / 2 : 1, 0, stream>>>(signals);
  const absl::Status status = LastError();
  for (int block = 0; status.ok() && block < blocks; ++block) {
    while (signals->started[block] == 0 && cudaStreamQuery(stream) == cudaErrorNotReady) continue;
  }
  return status;
}

void OpenCardGate() {
  if (signals != nullptr) signals->open = 1;
}

absl::Status MarkSmsOnCard(const KernelContext& c) {
  const auto stream = reinterpret_cast<cudaStream_t>(
      c.attrs.Get("stream", reinterpret_cast<int64_t>(c.cuda.stream)));
  cudaMemsetAsync(c.output().data, 0, c.output().bytes(), stream);
  MarkKernel<<<8192, 256, 0, stream>>>(c.output().as<int>());
  return LastError();
}

}  // namespace tessera
