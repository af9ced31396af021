// Broadcasting for the elementwise CPU loops, which themselves accept only contiguous arrays.
#include <algorithm>

#include "tessera/ops/elementwise/map_program.h"
#include "tessera/ops/support/cpu_each.h"
#include "tessera/ops/support/cpu_runs.h"

namespace tessera::internal::cpu {
namespace {

// How many elements of a broadcast operand are expanded into a buffer at a time. The buffers fit in
// the first-level cache.
constexpr int64_t kChunk = 512;
// A row of at least this length is worth a separate call of the loop.
constexpr int64_t kLongRow = 64;

const void* At(const TensorView& view, int64_t element) {
  return view.as<char>() + element * SizeOf(view.dtype);
}

// Writes out `count` elements of one operand of `walk`, from position `begin` on.
void Expand(const Walk& walk, int operand, const TensorView& from, int64_t begin, int64_t count,
            void* to) {
  VisitUnsigned(SizeOf(from.dtype), [&]<typename U>(U) {
    ForEachRun(walk, begin, begin + count, [&](const int64_t* at, int64_t position, int64_t run) {
      CopyRun(from.as<U>() + at[operand], walk.inner_stride(operand),
              static_cast<U*>(to) + (position - begin), 1, run);
    });
  });
}

void MapRange(MapLoop loop, const Walk& walk, const KernelContext& c, int64_t begin, int64_t end) {
  alignas(64) int64_t buffers[Walk::kMaxOperands][kChunk];
  int64_t repeated[Walk::kMaxOperands] = {-1, -1, -1};  // The element that fills each buffer.
  const bool by_rows = walk.inner() >= kLongRow;
  const auto arity = static_cast<int>(c.inputs.size());
  bool buffered = !by_rows;
  for (int k = 0; k < arity; ++k) buffered |= walk.inner_stride(k) == 0;
  for (int64_t count = 0; begin < end; begin += count) {
    count = by_rows ? std::min(end - begin, walk.inner() - begin % walk.inner()) : end - begin;
    if (buffered) count = std::min(count, kChunk);
    int64_t offsets[Walk::kMaxOperands];
    walk.Offsets(begin, offsets);
    const void* inputs[Walk::kMaxOperands];
    for (int k = 0; k < arity; ++k) {
      const TensorView& input = c.input(k);
      inputs[k] = buffers[k];
      if (input.size() == c.output().size() || (by_rows && walk.inner_stride(k) == 1)) {
        inputs[k] = At(input, offsets[k]);
      } else if (!by_rows) {
        Expand(walk, k, input, begin, count, buffers[k]);
      } else if (std::exchange(repeated[k], offsets[k]) != offsets[k]) {
        Expand(walk, k, input, begin - begin % walk.inner(), std::min(kChunk, walk.inner()),
               buffers[k]);
      }
    }
    loop(inputs, const_cast<void*>(At(c.output(), begin)), count, c.fault);
  }
}

// The commonest broadcast, a row against a matrix, needs neither buffers nor divisions.
bool MapWholeRows(MapLoop loop, const Walk& walk, const KernelContext& c, int64_t grain) {
  const int64_t length = walk.inner();
  if (walk.rank != 2 || c.inputs.size() != 2 || length < kLongRow || length > grain ||
      walk.inner_stride(0) != 1 || walk.inner_stride(1) != 1) {
    return false;
  }
  c.ParallelFor(walk.dims[0], grain / length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const void* inputs[] = {At(c.input(0), row * walk.strides[0][0]),
                              At(c.input(1), row * walk.strides[1][0])};
      loop(inputs, const_cast<void*>(At(c.output(), row * length)), length, c.fault);
    }
  });
  return true;
}

[[gnu::noinline]] void MapInPieces(MapLoop loop, int64_t grain, const KernelContext& c) {
  const int64_t size = c.output().size();
  if (size == 0) return;
  const Walk walk = ElementwiseWalk(c);
  if (MapWholeRows(loop, walk, c, grain)) return;
  // Pieces of 64 elements keep each thread's vectors aligned.
  c.ParallelFor((size + 63) / 64, grain / 64, [&](int64_t begin, int64_t end) {
    MapRange(loop, walk, c, begin * 64, std::min(size, end * 64));
  });
}

void RunProgramOn(const MapProgram& program, const KernelContext& c, int64_t begin, int64_t end) {
  constexpr size_t kTileBytes = 2048;
  alignas(64) char tiles[MapProgram::kSlots][kTileBytes];
  const auto length = static_cast<int64_t>(kTileBytes / program.widest);
  const void* places[MapProgram::kSlots];
  for (int i = 0; i < MapProgram::kSlots; ++i) places[i] = tiles[i];
  absl::InlinedVector<std::pair<size_t, Walk>, 2> broadcasts;
  for (size_t k = 0; k < c.inputs.size(); ++k) {
    const TensorView& input = c.input(k);
    if (input.size() == c.output().size()) continue;
    Walk walk = BroadcastWalk(c.output().shape, {&input.shape});
    walk.Collapse();
    if (input.size() == 1) {
      Expand(walk, 0, input, 0, std::min(length, end - begin), tiles[k]);
    } else {
      broadcasts.emplace_back(k, walk);
    }
  }
  for (; begin < end; begin += length) {
    const int64_t count = std::min(length, end - begin);
    for (size_t k = 0; k < c.inputs.size(); ++k) {
      if (c.input(k).size() == c.output().size()) places[k] = At(c.input(k), begin);
    }
    for (const auto& [k, walk] : broadcasts) Expand(walk, 0, c.input(k), begin, count, tiles[k]);
    for (const MapProgram::Step& step : program.steps) {
      const auto& [a, b, third] = step.operands;
      const void* const operands[] = {places[a], places[b], places[third]};
      const bool is_last = &step == &program.steps.back();
      step.loop(operands, is_last ? const_cast<void*>(At(c.output(), begin)) : tiles[step.result],
                count, c.fault);
    }
  }
}

}  // namespace

absl::Status RunMapProgram(const MapProgram& program, const KernelContext& c) {
  const int64_t size = c.output().size();
  c.ParallelFor((size + 63) / 64, 1 + kGrain / 64 / program.cost, [&](int64_t begin, int64_t end) {
    RunProgramOn(program, c, begin * 64, std::min(size, end * 64));
  });
  return absl::OkStatus();
}

absl::Status RunMapLoop(MapLoop loop, bool is_expensive, const KernelContext& context) {
  const int64_t grain = is_expensive ? kSerialElements : kGrain;
  const int64_t size = context.output().size();
  const void* inputs[Walk::kMaxOperands];
  bool plain = size <= grain;
  for (size_t k = 0; k < context.inputs.size(); ++k) {
    inputs[k] = context.input(k).data;
    plain &= context.input(k).size() == size;
  }
  if (plain) {
    loop(inputs, context.output().data, size, context.fault);
  } else {
    MapInPieces(loop, grain, context);
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
