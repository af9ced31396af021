#include <algorithm>
#include <cstring>

#include "tessera/ops/movement/kernels.h"
#include "tessera/ops/support/cpu_each.h"
#include "tessera/ops/support/cpu_runs.h"

namespace tessera::internal::cpu {
namespace {

// Transposes a 4 x 4 block in vector registers.
template <typename U>
void TransposeSquare(const U* from, int64_t from_step, U* to, int64_t to_step) {
  using Row [[gnu::vector_size(4 * sizeof(U))]] = U;
  Row rows[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * from_step, sizeof(Row));
  // Interleaving twice transposes.
  for (int round = 0; round < 2; ++round) {
    const Row mixed[] = {__builtin_shufflevector(rows[0], rows[2], 0, 4, 1, 5),
                         __builtin_shufflevector(rows[0], rows[2], 2, 6, 3, 7),
                         __builtin_shufflevector(rows[1], rows[3], 0, 4, 1, 5),
                         __builtin_shufflevector(rows[1], rows[3], 2, 6, 3, 7)};
    std::memcpy(rows, mixed, sizeof(rows));
  }
  for (int i = 0; i < 4; ++i) std::memcpy(to + i * to_step, &rows[i], sizeof(Row));
}

// Transposes a full tile through a small buffer, so that both the source and the destination are
// accessed in whole cache lines.
template <typename U, int64_t kTile>
void TransposeTile(const U* from, int64_t from_step, U* to, int64_t to_step, int64_t rows,
                   int64_t columns) {
  U tile[kTile][kTile];
  if (rows == kTile && columns == kTile) {
    for (int64_t c = 0; c < kTile; ++c) std::memcpy(tile[c], from + c * from_step, sizeof(tile[c]));
    for (int64_t r = 0; r < kTile; r += 4) {
      for (int64_t c = 0; c < kTile; c += 4) {
        TransposeSquare(&tile[c][r], kTile, to + r * to_step + c, to_step);
      }
    }
    return;
  }
  for (int64_t r = 0; r < rows; ++r) CopyRun(from + r, from_step, to + r * to_step, 1, columns);
}

template <typename U>
void Transpose(const U* from, U* to, const Walk& walk, int axis, const KernelContext& context) {
  constexpr int64_t kTile = 32;
  const Walk tiles = TilesOf(walk, axis, kTile);
  context.ParallelFor(tiles.Count(), kGrain / (kTile * kTile), [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      int64_t at[3];
      tiles.Offsets(tile, at);
      TransposeTile<U, kTile>(from + at[0], walk.inner_stride(0), to + at[1], walk.strides[1][axis],
                              std::min(kTile, walk.dims[axis] - at[2]),
                              std::min(kTile, walk.inner() - tile % tiles.inner() * kTile));
    }
  });
}

}  // namespace

absl::Status Copy(Target, StridedCopy copy, const KernelContext& context) {
  Walk& walk = copy.walk;
  if (walk.Count() == 0) return absl::OkStatus();
  walk.Collapse();
  VisitUnsigned(copy.element_bytes, [&]<typename U>(U) {
    const auto fill = static_cast<U>(copy.fill);
    const U* from = copy.from != nullptr ? static_cast<const U*>(copy.from) : &fill;
    U* to = static_cast<U*>(copy.to);
    if (const int axis = TransposedAxis(walk); axis >= 0) {
      return Transpose(from, to, walk, axis, context);
    }
    context.ParallelFor(walk.Count(), kGrain, [&](int64_t begin, int64_t end) {
      ForEachRun(walk, begin, end, [&](const int64_t* at, int64_t, int64_t run) {
        CopyRun(from + at[0], walk.inner_stride(0), to + at[1], walk.inner_stride(1), run);
      });
    });
  });
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
