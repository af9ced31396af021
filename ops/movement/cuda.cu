#include <cstring>

#include "tessera/ops/movement/kernels.h"
#include "tessera/ops/support/elements.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {
namespace {

// The built-in type of the same size as W, which the compiler loads and stores in one access.
template <typename W>
using Bits = std::conditional_t<
    sizeof(W) == 16, uint4,
    std::conditional_t<sizeof(W) == 8, uint64_t,
                       std::conditional_t<sizeof(W) == 4, uint32_t,
                                          std::conditional_t<sizeof(W) == 2, uint16_t, uint8_t>>>>;

template <typename U>
struct CopyWords {
  __device__ void operator()(int64_t i) const {
    int64_t at[2];
    walk.Offsets(i, at);
    to[at[1]] = from != nullptr ? from[at[0]] : fill;
  }
  Walk walk;
  const U* from;
  U* to;
  U fill;
};

struct Transposition {
  Walk tiles;  // Its third operand gives a tile's first row.
  int64_t rows, columns;
  int64_t from_step, to_step;
};

// A tile goes through shared memory, so that both its reads and its writes are adjacent.
template <typename U, int kTile>
__global__ void __launch_bounds__(kBlock)
    TransposeKernel(const __grid_constant__ Transposition t, const U* from, U* to) {
  constexpr int kStep = kBlock / kTile;
  __shared__ U tile[kTile][kTile + 1];
  int64_t at[3];
  t.tiles.Offsets(blockIdx.x, at);
  const int64_t rows = t.rows - at[2];
  const int64_t columns =
      t.columns - blockIdx.x % static_cast<uint32_t>(t.tiles.inner()) * int64_t{kTile};
  const int x = threadIdx.x % kTile;
  const int y = threadIdx.x / kTile;
  from += at[0] + y * t.from_step + x;
  to += at[1] + y * t.to_step + x;
  U values[kTile / kStep];
#pragma unroll
  for (int i = 0; i < kTile; i += kStep) {
    if (x < rows && y + i < columns) values[i / kStep] = from[i * t.from_step];
  }
#pragma unroll
  for (int i = 0; i < kTile; i += kStep) tile[y + i][x] = values[i / kStep];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTile; i += kStep) {
    if (x < columns && y + i < rows) to[i * t.to_step] = tile[x][y + i];
  }
}

template <typename U>
absl::Status Transpose(const StridedCopy& copy, int axis, const KernelContext& context) {
  constexpr int kTile = sizeof(U) > 4 ? 32 : 64;
  const Walk& walk = copy.walk;
  const Transposition t = {TilesOf(walk, axis, kTile), walk.dims[axis], walk.inner(),
                           walk.inner_stride(0), walk.strides[1][axis]};
  return Launch<TransposeKernel<U, kTile>>(context, t.tiles.Count(), kBlock, t,
                                           static_cast<const U*>(copy.from),
                                           static_cast<U*>(copy.to));
}

// Where both sides are adjacent along the fastest axis, several elements move as one word.
void Widen(StridedCopy& copy) {
  Walk& walk = copy.walk;
  if (walk.inner_stride(1) != 1 || (copy.from != nullptr && walk.inner_stride(0) != 1)) return;
  const size_t element = copy.element_bytes;
  size_t word = WidestWord(copy.from, copy.to, walk.inner() * element);
  for (int axis = 0; axis < walk.rank - 1; ++axis) {
    word = WidestWord(word, walk.strides[0][axis] * element, walk.strides[1][axis] * element);
  }
  const auto factor = static_cast<int64_t>(word / element);
  walk.dims[walk.rank - 1] /= factor;
  for (int axis = 0; axis < walk.rank - 1; ++axis) {
    for (auto& stride : walk.strides) stride[axis] /= factor;
  }
  copy.element_bytes = word;
}

}  // namespace

absl::Status Copy(Target, StridedCopy copy, const KernelContext& context) {
  if (copy.walk.Count() == 0) return absl::OkStatus();
  copy.walk.Collapse();
  char fill[16];
  for (size_t i = 0; i < sizeof(fill); i += copy.element_bytes) {
    std::memcpy(fill + i, &copy.fill, copy.element_bytes);
  }
  Widen(copy);
  // Tiles would be mostly empty along a very short side.
  const int axis = TransposedAxis(copy.walk);
  const bool tiled = axis >= 0 && std::min(copy.walk.dims[axis], copy.walk.inner()) >= 8;
  return VisitWord(copy.element_bytes, [&]<typename W>(W) {
    using U = Bits<W>;
    if (tiled) return Transpose<U>(copy, axis, context);
    CopyWords<U> words = {
        copy.walk, static_cast<const U*>(copy.from), static_cast<U*>(copy.to), {}};
    std::memcpy(&words.fill, fill, sizeof(U));
    return Each::Run(context, copy.walk.Count(), 0, words);
  });
}

}  // namespace tessera::internal::cuda
