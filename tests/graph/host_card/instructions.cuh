// Takes the place of graph/codegen/device/instructions.cuh, with what NVIDIA's PTX manual says of
// each instruction. A block's threads are coroutines, which take turns at its barriers. What a card
// does asynchronously is done as late as it may be.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <functional>
#include <vector>

#include "tessera/graph/codegen/device/map_op.cuh"

struct Coordinate {
  unsigned x;
};
inline Coordinate threadIdx, blockIdx, blockDim, gridDim;

namespace host_card {

struct Thread {
  ucontext_t context;
  char stack[1 << 16];
  bool has_ended;
  std::deque<std::vector<std::function<void()>>> copy_groups;
  std::deque<std::function<void()>> tile_products;
  uint64_t offered[6];
};

struct Barrier {
  int arrived;
  int phase;
};

inline Thread threads[1024];
inline ucontext_t scheduler;
inline Barrier block_barrier;
inline Barrier warp_barriers[32];
inline Barrier team_barriers[2];
inline char* shared_memory;
inline bool has_waited;

inline Thread& Own() { return threads[threadIdx.x]; }
inline Thread& Lane(int lane) { return threads[threadIdx.x / 32 * 32 + lane]; }

inline void Yield() { swapcontext(&Own().context, &scheduler); }

inline void Meet(Barrier& barrier, int count) {
  const int phase = barrier.phase;
  if (++barrier.arrived == count) barrier = {0, phase + 1};
  while (barrier.phase == phase) Yield();
}
inline void MeetWarp() { Meet(warp_barriers[threadIdx.x / 32], 32); }

inline void RunBlock(void (*kernel)()) {
  static void (*running)();
  running = kernel;
  for (Thread* thread = threads; thread < threads + blockDim.x; ++thread) {
    getcontext(&thread->context);
    thread->context.uc_stack = {thread->stack, 0, sizeof(thread->stack)};
    thread->context.uc_link = &scheduler;
    thread->has_ended = false;
    thread->copy_groups.assign(1, {});
    makecontext(
        &thread->context,
        [] {
          running();
          Own().has_ended = true;
        },
        0);
  }
  for (bool is_running = true; std::exchange(is_running, false);) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      if (Own().has_ended) continue;
      is_running = true;
      swapcontext(&scheduler, &Own().context);
    }
  }
}

// The kernel's shared memory starts as NaN, and it must keep within that.
template <typename Arguments, typename... Maps>
void RunGrid(void (*kernel)(Arguments, Maps...), const void* slots, const void* maps, int blocks,
             int threads, int bytes) {
  static std::function<void()> call;
  call = [&] { kernel(*static_cast<const Arguments*>(slots), *static_cast<const Maps*>(maps)...); };
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    std::vector<char> memory(bytes + 4096, -1);
    shared_memory = memory.data();
    has_waited = false;
    RunBlock([] { call(); });
    if (!has_waited || std::count(memory.begin() + bytes, memory.end(), -1) != 4096) std::abort();
  }
}

}  // namespace host_card

inline void __syncthreads() { host_card::Meet(host_card::block_barrier, blockDim.x); }

namespace tessera::internal::generated {

using host_card::Lane, host_card::MeetWarp, host_card::Own;

inline void LetNextKernelStart() {}
inline void WaitForEarlierKernels() { host_card::has_waited = true; }
inline char* SharedMemory() { return host_card::shared_memory; }
inline float FastExp(float x) { return std::exp(x); }
inline void PrefetchLine(const void*) {}
inline void LoadOnce(uint32_t (&words)[4], const void* from) { std::memcpy(words, from, 16); }
inline void LoadAgain(uint32_t (&words)[4], const void* from) { std::memcpy(words, from, 16); }

template <int kThreads>
void MeetThreads(int team) {
  host_card::Meet(host_card::team_barriers[team], kThreads);
}

template <typename T>
T ShuffleXor(T value, int distance) {
  std::memcpy(Own().offered, &value, sizeof(T));
  MeetWarp();
  std::memcpy(&value, Lane(threadIdx.x % 32 ^ distance).offered, sizeof(T));
  MeetWarp();
  return value;
}

template <int kBytes>
void StartCopy(void* to, const void* from, bool is_there) {
  if (reinterpret_cast<uintptr_t>(to) % kBytes != 0) std::abort();
  if (is_there && reinterpret_cast<uintptr_t>(from) % kBytes != 0) std::abort();
  std::memset(to, -1, kBytes);
  Own().copy_groups.back().push_back(
      [=] { is_there ? std::memcpy(to, from, kBytes) : std::memset(to, 0, kBytes); });
}
inline void EndCopyGroup() { Own().copy_groups.emplace_back(); }
template <int kLeftRunning>
void WaitForCopies() {
  for (auto& groups = Own().copy_groups; groups.size() > kLeftRunning + 1; groups.pop_front()) {
    for (const auto& copy : groups.front()) copy();
  }
}

template <typename T>
uint32_t RoundPair(float first, float second) {
  return T(first).bits | uint32_t{T(second).bits} << 16;
}

template <bool kTransposes>
void LoadFragments(uint32_t (&to)[4], const void* row) {
  Own().offered[0] = reinterpret_cast<uintptr_t>(row);
  MeetWarp();
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int column) -> uint32_t {
      int line = threadIdx.x % 32 / 4;
      if (kTransposes) std::swap(line, column);
      return reinterpret_cast<const uint16_t*>(Lane(matrix * 8 + line).offered[0])[column];
    };
    to[matrix] = element(threadIdx.x % 4 * 2) | element(threadIdx.x % 4 * 2 + 1) << 16;
  }
  MeetWarp();
}

template <typename T>
void MultiplyFragments(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const uint32_t own[] = {a[0], a[1], a[2], a[3], b0, b1};
  std::copy_n(own, 6, Own().offered);
  MeetWarp();
  const auto element = [](int line, int k, int word) -> float {
    const uint64_t pair = Lane(line * 4 + k % 8 / 2).offered[word];
    return __builtin_bit_cast(T, static_cast<uint16_t>(pair >> k % 2 * 16));
  };
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 16; ++k) {
      sums[i] += element(threadIdx.x % 32 / 4, k, i / 2 + k / 8 * 2) *
                 element(threadIdx.x % 4 * 2 + i % 2, k, 4 + k / 8);
    }
  }
  MeetWarp();
}

template <typename T, int kColumns>
void StartTileProduct(float (&sums)[kColumns / 2], const char* a, const char* b) {
  if ((a - SharedMemory()) % 1024 != 0 || (b - SharedMemory()) % 1024 != 0) std::abort();
  Own().tile_products.push_back([&sums, a, b] {
    const auto element = [](const char* tile, int row, int k) -> float {
      return reinterpret_cast<const T*>(tile)[row * 64 + (k ^ row % 8 * 8)];
    };
    for (int i = 0; i < kColumns / 2; ++i) {
      const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
      const int column = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
      for (int k = 0; k < 64; ++k) sums[i] += element(a, row, k) * element(b, column, k);
    }
  });
}
template <int kLeftRunning, int kCount>
void WaitForTileProducts(float (&)[kCount]) {
  for (auto& products = Own().tile_products; products.size() > kLeftRunning; products.pop_front()) {
    products.front()();
  }
  MeetWarp();
}

struct MemoryBarrier {
  void Change(int arrivals, int more_bytes) {
    missing -= arrivals;
    bytes += more_bytes;
    if (missing == 0 && bytes == 0) *this = {count, count, static_cast<uint8_t>(parity ^ 1), 0};
  }

  uint8_t count, missing, parity;
  int32_t bytes;
};
inline MemoryBarrier& At(uint64_t* barrier) { return *reinterpret_cast<MemoryBarrier*>(barrier); }

inline void InitializeBarrier(uint64_t* barrier, uint8_t count) {
  At(barrier) = {count, count, 0, 0};
}
inline void ShowBarriersToCopyEngine() {}
inline void Arrive(uint64_t* barrier) { At(barrier).Change(1, 0); }
inline void ExpectBytes(uint64_t* barrier, int bytes) { At(barrier).Change(1, bytes); }
inline void WaitForPhase(uint64_t* barrier, int parity) {
  while (At(barrier).parity == parity) host_card::Yield();
}

// host_card.cc fills these in. Each function gives one element of a box, by its line and channel.
struct TensorMap {
  int lines;
  std::function<uint16_t(const int* corner, int line, int channel)> element;
};
struct TensorMaps {
  TensorMap rows;
  TensorMap weights;
};

inline void PrefetchMap(const TensorMap&) {}
inline void CopyBox(void* to, const TensorMap& map, uint64_t* barrier, auto... corner) {
  const int coordinates[] = {static_cast<int>(corner)...};
  for (int i = 0; i < map.lines * 64; ++i) {
    static_cast<uint16_t*>(to)[i ^ i / 64 % 8 * 8] = map.element(coordinates, i / 64, i % 64);
  }
  At(barrier).Change(0, -map.lines * 128);
}
inline void CopyPixels(auto&&... arguments) { CopyBox(arguments...); }

}  // namespace tessera::internal::generated
