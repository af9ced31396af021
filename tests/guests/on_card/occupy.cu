// Fills every SM that it sees with one block, which leaves no room for another program's.
// It starts at a line on its standard input, prints how many blocks are running at once, and ends
// them when that input ends.
#include <chrono>
#include <cstdio>
#include <thread>

struct Flags {
  volatile int stop;
  volatile int started[256];
};

__global__ void Occupy(Flags* flags) {
  flags->started[blockIdx.x] = 1;
  while (flags->stop == 0) __nanosleep(100000);
}

int main() {
  cudaDeviceProp card;
  Flags* flags = nullptr;
  if (cudaGetDeviceProperties(&card, 0) != cudaSuccess) return 1;
  if (cudaMallocHost(&flags, sizeof(Flags)) != cudaSuccess) return 1;
  const int bytes = card.sharedMemPerBlockOptin;
  cudaFuncSetAttribute(Occupy, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  flags->stop = 0;
  for (volatile int& started : flags->started) started = 0;
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();

  Occupy<<<card.multiProcessorCount, 1, bytes>>>(flags);
  int running = 0;
  for (int turn = 0; turn < 500 && running < card.multiProcessorCount; ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    running = 0;
    for (const int started : flags->started) running += started;
  }
  std::printf("%d\n", running);
  std::fflush(stdout);
  while (std::getchar() != EOF) continue;
  flags->stop = 1;
  return cudaDeviceSynchronize() != cudaSuccess;
}
