// A matrix product with only a few rows, whose time is spent reading the weights once. Each warp
// computes a few columns of the result at a time. If the graph never writes the weights
// (kWeightsAreSteady), a warp loads its first weights while earlier kernels are still running.
#pragma once

#include "tessera/graph/codegen/device/rows.cuh"

namespace tessera::internal::generated {

// `weights` is [columns, kDepth]. A lane holds kChunk 16-byte packs from each of kColumns rows of
// it. `prologue(row, to)` makes the block write one row of the other operand to shared memory.
// `epilogue(row, column)` loads the epilogue's operands, and returns a function that takes the
// product's element at that position.
template <typename T, int kRows, int kDepth, int kColumns, int kChunk, bool kWeightsAreSteady>
void MultiplyFewRows(const T* weights, int columns, const auto& prologue, const auto& epilogue) {
  constexpr int kWidth = 16 / sizeof(T);
  constexpr int kPacks = kDepth / kWidth;
  constexpr int kSteps = DivideUp(kPacks, kWarp * kChunk);
  const int lane = threadIdx.x % kWarp;
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp * kColumns;
  const int stride = gridDim.x * blockDim.x / kWarp * kColumns;
  const auto pack_at = [&](int step, int i) { return (step * kChunk + i) * kWarp + lane; };
  const auto is_within = [](int pack) { return kPacks % (kWarp * kChunk) == 0 || pack < kPacks; };

  uint32_t held[kColumns][kChunk][4] = {};
  const auto load = [&](int column, int step) {
    if (column >= columns) return;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const T* const row = weights + Least(column + c, columns - 1) * kDepth;
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        if (is_within(pack_at(step, i))) LoadOnce(held[c][i], row + pack_at(step, i) * kWidth);
      }
    }
  };
  if (!kWeightsAreSteady) WaitForEarlierKernels();
  load(first, 0);
  if (kWeightsAreSteady) WaitForEarlierKernels();

  T* const rows = reinterpret_cast<T*>(SharedMemory());
#pragma unroll 1
  for (int row = 0; row < kRows; ++row) prologue(row, rows + row * kDepth);
  __syncthreads();

  for (int column = first; column < columns; column += stride) {
    const int own_row = lane / kColumns;
    const int own_column = column + lane % kColumns;
    const auto finish = epilogue(Least(own_row, kRows - 1), Least(own_column, columns - 1));
    float sums[kRows][kColumns][2] = {};
#pragma unroll 1
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        if (!is_within(pack_at(step, i))) continue;
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          uint32_t words[4];
          LoadAgain(words, rows + row * kDepth + pack_at(step, i) * kWidth);
          const auto x = BitCast<Pack<T, kWidth>>(words);
#pragma unroll
          for (int c = 0; c < kColumns; ++c) {
            const auto w = BitCast<Pack<T, kWidth>>(held[c][i]);
#pragma unroll
            for (int k = 0; k < kWidth; ++k) {
              sums[row][c][k % 2] = std::fma(float(x.at[k]), float(w.at[k]), sums[row][c][k % 2]);
            }
          }
        }
      }
      const bool is_last = step + 1 == kSteps;
      load(is_last ? column + stride : column, is_last ? 0 : step + 1);
    }
    float own_sum = 0;
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const float (&halves)[2] = sums[i / kColumns][i % kColumns];
      const float sum =
          AcrossThreads<kWarp>(halves[0] + halves[1], [](float a, float b) { return a + b; });
      if (i == lane) own_sum = sum;
    }
    if (own_row < kRows && own_column < columns) finish(Pack<T, 1>{T(own_sum)});
  }
}

}  // namespace tessera::internal::generated
