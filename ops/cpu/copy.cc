#include "tessera/ops/cpu/copy.h"

#include <algorithm>
#include <cstring>

#include "tessera/ops/cpu/each.h"
#include "tessera/ops/kernels/entry_points.h"

namespace tessera::internal::cpu {
namespace {

template <typename Visitor>
void VisitUnsigned(size_t bytes, const Visitor& visit) {
  if (bytes == 8) return visit(uint64_t{});
  if (bytes == 4) return visit(uint32_t{});
  return bytes == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

template <typename U>
void CopyRun(const U* from, int64_t from_step, U* to, int64_t to_step, int64_t count) {
  if (to_step == 1 && from_step == 0) {
    std::fill_n(to, count, U{*from});
  } else if (to_step == 1 && from_step == 1 && count > 8) {
    std::memcpy(to, from, count * sizeof(U));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

// Calls `visit(offsets, position, count)` for each stretch of [begin, end) along the fastest axis.
template <typename Visitor>
void ForEachRun(const Walk& walk, int64_t begin, int64_t end, const Visitor& visit) {
  int64_t offsets[Walk::kMaxOperands];
  for (int64_t count = walk.inner() - begin % walk.inner(); begin < end; count = walk.inner()) {
    count = std::min(count, end - begin);
    walk.Offsets(begin, offsets);
    visit(offsets, begin, count);
    begin += count;
  }
}

// Through a small buffer, so that both sides are read and written in whole cache lines.
template <typename U, int64_t kTile>
void TransposeTile(const U* from, int64_t from_step, U* to, int64_t to_step, int64_t rows,
                   int64_t columns) {
  U tile[kTile][kTile];
  if (rows == kTile && columns == kTile) {
    for (int64_t c = 0; c < kTile; ++c) std::memcpy(tile[c], from + c * from_step, sizeof(tile[c]));
    for (int64_t r = 0; r < kTile; ++r) {
      for (int64_t c = 0; c < kTile; ++c) to[r * to_step + c] = tile[c][r];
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

void Expand(const Walk& walk, int operand, const TensorView& from, int64_t begin, int64_t count,
            void* to) {
  VisitUnsigned(SizeOf(from.dtype), [&]<typename U>(U) {
    ForEachRun(walk, begin, begin + count, [&](const int64_t* at, int64_t position, int64_t run) {
      CopyRun(from.as<U>() + at[operand], walk.inner_stride(operand),
              static_cast<U*>(to) + (position - begin), 1, run);
    });
  });
}

absl::Status Copy(StridedCopy copy, const KernelContext& context) {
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
