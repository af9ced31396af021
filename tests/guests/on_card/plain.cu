// An ordinary CUDA program. It prints the SMs that it has reached in every way of launching, and
// whether every way of allocating has refused 3 GiB. It fails if a result or an order is wrong.
#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#define CHECK(...)                                                                    \
  do {                                                                                \
    if (const int failure = (__VA_ARGS__)) {                                          \
      std::fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #__VA_ARGS__, failure); \
      std::_Exit(1);                                                                  \
    }                                                                                 \
  } while (false)

namespace {

constexpr int kMaxSms = 256;
constexpr size_t kGiB = size_t{1} << 30;

__device__ void Spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) continue;
}

__device__ void MarkSm(int* seen) {
  unsigned sm = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  seen[sm] = 1;
  Spin(20'000);
}

__global__ void Mark(int* seen) { MarkSm(seen); }

__global__ void MarkTogether(int* seen) {
  MarkSm(seen);
  cooperative_groups::this_grid().sync();
}

__global__ void AddLate(int* value, long long cycles) {
  const int before = *value;
  Spin(cycles);
  *value = before + 1;
}

cudaStream_t NewStream(unsigned flags) {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

cudaGraph_t Capture(const std::function<void(cudaStream_t)>& body) {
  cudaStream_t stream = NewStream(cudaStreamNonBlocking);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  body(stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaStreamDestroy(stream));
  return graph;
}

cudaGraphExec_t Instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

void LaunchInEveryWay(int* seen) {
  CHECK(cudaSetDevice(0));
  for (cudaStream_t stream : {cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread,
                              NewStream(cudaStreamDefault), NewStream(cudaStreamNonBlocking)}) {
    Mark<<<1024, 256, 0, stream>>>(seen);
    CHECK(cudaGetLastError());
    const cudaLaunchConfig_t config = {1024, 256, 0, stream, nullptr, 0};
    CHECK(cudaLaunchKernelEx(&config, Mark, seen));
  }
  int blocks = 0;
  int threads = 0;
  void* arguments[] = {&seen};
  CHECK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, MarkTogether));
  CHECK(cudaLaunchCooperativeKernel(MarkTogether, blocks, threads, arguments));

  cudaGraph_t graph = Capture([&](cudaStream_t stream) { Mark<<<1024, 256, 0, stream>>>(seen); });
  const cudaKernelNodeParams by_hand = {
      reinterpret_cast<void*>(Mark), 1024, 256, 0, arguments, nullptr};
  cudaGraphNode_t node = nullptr;
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &by_hand));
  CHECK(cudaGraphLaunch(Instantiate(graph), nullptr));
}

// Each kernel reads, dawdles and writes, so a missed wait loses a step of the count.
int CountInOrder() {
  int* count = nullptr;
  CHECK(cudaMalloc(&count, sizeof(int)));
  CHECK(cudaMemset(count, 0, sizeof(int)));
  CHECK(cudaStreamSynchronize(nullptr));
  for (int round = 0; round < 5; ++round) {
    for (cudaStream_t stream :
         {NewStream(cudaStreamDefault), cudaStreamLegacy, cudaStreamPerThread, cudaStreamLegacy}) {
      AddLate<<<1, 1, 0, stream>>>(count, 200'000);
    }
  }
  AddLate<<<1, 1, 0, cudaStreamPerThread>>>(count, 2'000'000);
  int result = 0;
  CHECK(cudaMemcpy(&result, count, sizeof(int), cudaMemcpyDeviceToHost));
  CHECK(result != 21);
  return result;
}

void CheckThatADeviceWideWaitCoversGraphs(int* pinned) {
  *pinned = 0;
  cudaGraph_t graph =
      Capture([&](cudaStream_t stream) { AddLate<<<1, 1, 0, stream>>>(pinned, 50'000'000); });
  CHECK(cudaGraphLaunch(Instantiate(graph), NewStream(cudaStreamNonBlocking)));
  CHECK(cudaDeviceSynchronize());
  CHECK(*pinned != 1);
}

// Each of these allocates, frees again, and returns the allocation's result.
std::vector<std::function<cudaError_t(size_t)>> WaysOfAllocating() {
  static void* memory = nullptr;
  const auto freed = [](cudaError_t result) {
    if (result == cudaSuccess) CHECK(cudaFree(memory));
    return result;
  };
  static const cudaChannelFormatDesc kFormat = cudaCreateChannelDesc<float4>();
  constexpr size_t kWidth = 16384;
  return {[=](size_t bytes) { return freed(cudaMalloc(&memory, bytes)); },
          // It is never touched, so it takes no pages.
          [=](size_t bytes) { return freed(cudaMallocManaged(&memory, bytes)); },
          [=](size_t bytes) {
            size_t pitch = 0;
            return freed(cudaMallocPitch(&memory, &pitch, 1000, bytes / 1024));
          },
          [=](size_t bytes) { return freed(cudaMallocAsync(&memory, bytes, cudaStreamPerThread)); },
          [=](size_t bytes) {
            cudaMemPoolProps properties = {};
            properties.allocType = cudaMemAllocationTypePinned;
            properties.location.type = cudaMemLocationTypeDevice;
            cudaMemPool_t pool = nullptr;
            unsigned long long keep_all = ~0ULL;
            CHECK(cudaMemPoolCreate(&pool, &properties));
            CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
            return freed(cudaMallocFromPoolAsync(&memory, bytes, pool, nullptr));
          },
          [](size_t bytes) {
            cudaArray_t array = nullptr;
            const cudaError_t result =
                cudaMallocArray(&array, &kFormat, kWidth, bytes / kWidth / sizeof(float4));
            if (result == cudaSuccess) CHECK(cudaFreeArray(array));
            return result;
          },
          [](size_t bytes) {
            cudaMipmappedArray_t array = nullptr;
            const cudaExtent extent = {kWidth, bytes / kWidth / sizeof(float4), 0};
            const cudaError_t result = cudaMallocMipmappedArray(&array, &kFormat, extent, 1);
            if (result == cudaSuccess) CHECK(cudaFreeMipmappedArray(array));
            return result;
          },
          [](size_t bytes) {
            cudaGraph_t graph = Capture([&](cudaStream_t stream) {
              for (int i = 0; i < 3; ++i) {
                CHECK(cudaMallocAsync(&memory, bytes, stream));
                CHECK(cudaFreeAsync(memory, stream));
              }
            });
            cudaGraphExec_t executable = nullptr;
            const cudaError_t result = cudaGraphInstantiate(&executable, graph);
            if (result == cudaSuccess) {
              CHECK(cudaGraphLaunch(executable, nullptr));
              CHECK(cudaDeviceSynchronize());
              CHECK(cudaGraphExecDestroy(executable));
            }
            CHECK(cudaGraphDestroy(graph));
            return result;
          }};
}

// Under a limit of 2 GiB, the larger size fits in no way, and the smaller only after the last free.
bool IsRefusedInEveryWay() {
  size_t refusals = 0;
  for (const auto& allocate : WaysOfAllocating()) {
    const cudaError_t result = allocate(3 * kGiB);
    CHECK(result == cudaErrorMemoryAllocation ? cudaSuccess : result);
    refusals += result == cudaErrorMemoryAllocation ? 1 : 0;
    cudaGetLastError();
    CHECK(allocate(3 * kGiB / 2));
    CHECK(cudaDeviceSynchronize());
  }
  CHECK(refusals % WaysOfAllocating().size());
  return refusals > 0;
}

}  // namespace

int main() {
  // What follows must survive a reset, and find the memory of before free again.
  void* lost = nullptr;
  CHECK(cudaMalloc(&lost, kGiB));
  AddLate<<<1, 1>>>(static_cast<int*>(lost), 1);
  CHECK(cudaDeviceReset());

  int* seen = nullptr;
  CHECK(cudaMallocHost(&seen, (kMaxSms + 1) * sizeof(int)));
  std::fill_n(seen, kMaxSms, 0);
  std::vector<int> counts(16);
  std::vector<std::thread> threads;
  for (int& count : counts) {
    threads.emplace_back([&] {
      LaunchInEveryWay(seen);
      count = CountInOrder();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CheckThatADeviceWideWaitCoversGraphs(seen + kMaxSms);
  std::printf(R"({"result": [%d], "sms": [)", std::accumulate(counts.begin(), counts.end(), 0));
  const char* separator = "";
  for (int sm = 0; sm < kMaxSms; ++sm) {
    if (seen[sm] == 0) continue;
    std::printf("%s%d", separator, sm);
    separator = ", ";
  }
  std::printf("], \"refused\": %s}\n", IsRefusedInEveryWay() ? "true" : "false");
}
