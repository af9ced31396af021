// A float32 matrix product that is too small to fill the card with a library's tiles. Each block
// computes one small tile over the whole depth (the K axis), which it splits among its threads.
#pragma once

#include "tessera/graph/codegen/device/operands.cuh"

namespace tessera::internal::generated {

// kLines rows of the first operand, or columns of the second, in shared memory. Lines and depth are
// padded with zeros. The operand is [lines, depth] if kDepthLast, and else [depth, lines].
template <int kLines, int kMaxDepth, bool kDepthLast, int kWidth>
struct Panel {
  static constexpr int kSide = kLines;
  static constexpr int kQuads = DivideUp(kMaxDepth, 4);
  // A quad is four floats. A pitch of an odd number of quads avoids bank conflicts between lines.
  static constexpr int kPitch = kDepthLast ? (kQuads | 1) * 4 : kLines;
  static constexpr int kFloats = kPitch * (kDepthLast ? kLines : kQuads * 4);

  void Copy(float* to, int first_line) const {
    constexpr int kInner = (kDepthLast ? kQuads * 4 : kLines) / kWidth;
    constexpr int kOuter = kDepthLast ? kLines : kQuads * 4;
    for (unsigned i = threadIdx.x; i < kInner * kOuter; i += blockDim.x) {
      const int outer = i / kInner;
      const int inner = i % kInner * kWidth;
      const int line = first_line + (kDepthLast ? outer : inner);
      const int k = kDepthLast ? inner : outer;
      const bool is_there = line < lines && k < depth;
      const int offset = kDepthLast ? line * depth + k : k * lines + line;
      StartCopy<4 * kWidth>(to + outer * kPitch + inner, data + (is_there ? offset : 0), is_there);
    }
  }

  // The index of the i-th of the four lines that a thread handles.
  static int Line(int thread, int i) {
    return kDepthLast ? thread + i * kLines / 4 : thread * 4 + i;
  }

  // Loads four steps of the depth for each of the thread's four lines, as [line][step].
  static void Fetch(const float* panel, int thread, int quad, float (&to)[4][4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto pack = Load<4>(panel + (kDepthLast ? Line(thread, i) * kPitch + quad * 4
                                                    : (quad * 4 + i) * kPitch + thread * 4));
#pragma unroll
      for (int j = 0; j < 4; ++j) (kDepthLast ? to[i][j] : to[j][i]) = pack.at[j];
    }
  }

  const float* data;
  int lines;
  int depth;
};

// `epilogue(row, column)` loads the epilogue's operands, and returns a function that takes the
// product's element at that position.
template <int kThreads, typename A, typename B>
void MultiplySmall(const A& a, const B& b, const auto& epilogue) {
  constexpr int kArea = A::kSide * B::kSide;
  constexpr int kShares = kThreads / (kArea / 16);
  const unsigned across = DivideUp(b.lines, B::kSide);
  const int first_row = blockIdx.x / across * A::kSide;
  const int first_column = blockIdx.x % across * B::kSide;
  float* const memory = reinterpret_cast<float*>(SharedMemory());
  WaitForEarlierKernels();
  a.Copy(memory, first_row);
  b.Copy(memory + A::kFloats, first_column);
  EndCopyGroup();
  WaitForCopies<0>();
  __syncthreads();

  const int share = threadIdx.x / (kArea / 16);
  const int down = threadIdx.x % (kArea / 16) / (B::kSide / 4);
  const int along = threadIdx.x % (B::kSide / 4);
  float sums[4][4] = {};
#pragma unroll 2
  for (int quad = share; quad < A::kQuads; quad += kShares) {
    float x[4][4];
    float y[4][4];
    A::Fetch(memory, down, quad, x);
    B::Fetch(memory + A::kFloats, along, quad, y);
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      float& sum = sums[i / 4 % 4][i % 4];
      sum = std::fma(x[i / 4 % 4][i / 16], y[i % 4][i / 16], sum);
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int at = A::Line(down, i / 4) * B::kSide + B::Line(along, i % 4);
    memory[share * kArea + at] = sums[i / 4][i % 4];
  }
  __syncthreads();
#pragma unroll
  for (int at = threadIdx.x; at < kArea; at += kThreads) {
    const int row = first_row + at / B::kSide;
    const int column = first_column + at % B::kSide;
    if (row >= a.lines || column >= b.lines) continue;
    const auto finish = epilogue(row, column);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kShares; ++i) sum += memory[i * kArea + at];
    finish(Pack<float, 1>{sum});
  }
}

}  // namespace tessera::internal::generated
