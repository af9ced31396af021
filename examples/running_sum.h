#pragma once

#include <cstddef>
#include <functional>

// CUDA code that knows nothing of tessera: it takes a stream and a way to get memory.
struct DeviceMemory {
  std::function<void*(size_t)> allocate;
  std::function<void(void*)> free;
};

// Queues out[i] = the sum of the squares of in[0] to in[i].
void RunningSumOfSquares(const float* in, float* out, int count, void* stream,
                         const DeviceMemory& memory);
