#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "tessera/benchmarks/floors.h"

namespace tessera::floors {
namespace {

void Check(int result) {
  if (result == 0) return;
  std::fprintf(stderr, "CUDA or cuBLAS error %d\n", result);
  std::exit(1);
}

template <typename T>
__global__ void Scramble(T* values) {
  uint64_t x = (blockIdx.x * uint64_t{blockDim.x} + threadIdx.x + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 31) * 0xBF58476D1CE4E5B9;
  values[blockIdx.x * size_t{blockDim.x} + threadIdx.x] = T(float(x >> 40) * 0x1p-24f);
}

__global__ void Add(const float* a, const float* b, float* sum, size_t count) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

__global__ void AddToBoth(const float4* a, const float4* b, float4* c, float4* d, size_t count) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i < count) c[i] = d[i] = {a[i].x + b[i].x, a[i].y + b[i].y, a[i].z + b[i].z, a[i].w + b[i].w};
}

// Uniform in [0, 1), like tessera's operands: a card's speed depends on the data.
template <typename T = float>
T* Random(size_t count) {
  T* values = nullptr;
  const size_t blocks = (count + 255) / 256;
  Check(cudaMalloc(&values, blocks * 256 * sizeof(T)));
  Scramble<<<blocks, 256>>>(values);
  DrainCard();
  return values;
}

cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

cudaEvent_t NewEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

template <typename... Arguments>
void Cublas(const char* function, Arguments... arguments) {
  static void* const library = [] {
    const std::string name = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
    void* handle = dlopen(name.c_str(), RTLD_NOW);
    if (handle == nullptr) handle = dlopen(("/usr/local/cuda/lib64/" + name).c_str(), RTLD_NOW);
    Check(handle == nullptr);
    return handle;
  }();
  Check(reinterpret_cast<cublasStatus_t (*)(Arguments...)>(dlsym(library, function))(arguments...));
}

}  // namespace

void DrainCard() {
  Check(cudaDeviceSynchronize());
  Check(cudaGetLastError());
}

Call TinyAdd() {
  return [a = Random(16), sum = Random(16), stream = NewStream()] {
    Add<<<1, 32, 0, stream>>>(a, a, sum, 16);
  };
}

Call GraphOfTinyAdds(int count) {
  float* a = Random(16);
  float* sum = Random(16);
  const cudaStream_t stream = NewStream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int i = 0; i < count; ++i) Add<<<1, 32, 0, stream>>>(sum, a, sum, 16);
  Check(cudaStreamEndCapture(stream, &graph));
  Check(cudaGraphInstantiate(&executable, graph, 0));
  return [=] { Check(cudaGraphLaunch(executable, stream)); };
}

Call Copy(size_t bytes) {
  return [bytes, from = Random(bytes / 4), to = Random(bytes / 4), stream = NewStream()] {
    Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream));
  };
}

Call AllReduceOfTwo(size_t bytes) {
  const auto buffer = [&] { return reinterpret_cast<float4*>(Random(bytes / 4)); };
  return [count = bytes / 16, a = buffer(), b = buffer(), c = buffer(), d = buffer(),
          first = NewStream(), second = NewStream(), ready = NewEvent(), done = NewEvent()] {
    Check(cudaEventRecord(ready, second));
    Check(cudaStreamWaitEvent(first, ready));
    AddToBoth<<<(count + 255) / 256, 256, 0, first>>>(a, b, c, d, count);
    Check(cudaEventRecord(done, first));
    Check(cudaStreamWaitEvent(second, done));
  };
}

Call Product(int side, bool bfloat16) {
  const size_t count = size_t{1} * side * side;
  const auto matrix = [&]() -> void* {
    return bfloat16 ? static_cast<void*>(Random<__nv_bfloat16>(count)) : Random(count);
  };
  cublasHandle_t handle = nullptr;
  Cublas("cublasCreate_v2", &handle);
  Cublas("cublasSetStream_v2", handle, NewStream());
  return [=, a = matrix(), c = matrix(), type = bfloat16 ? CUDA_R_16BF : CUDA_R_32F] {
    const float one = 1;
    const float zero = 0;
    Cublas("cublasGemmEx", handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a, type, side,
           a, type, side, &zero, c, type, side, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  };
}

}  // namespace tessera::floors
