// Turning indices into offsets, and writing at those.
#pragma once

#include <type_traits>

#include "tessera/base/access.h"
#include "tessera/ops/support/elements.h"
#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/walk.h"

namespace tessera::internal {

// How to turn a vector of indices into a flat offset. The vector has one index for each entry of
// `bounds`, and the offset is its dot product with `strides`.
struct OffsetRule {
  Ints bounds;
  Ints strides;
  bool counts_from_end = false;  // For a negative index.
};

// An index out of bounds is reported, and gives -1.
struct ComputeOffsets {
  ComputeOffsets(const OffsetRule& rule, const KernelContext& c)
      : depth(static_cast<int>(rule.bounds.size())),
        counts_from_end(rule.counts_from_end),
        indices(c.input(0)),
        offsets(c.output().as<int64_t>()),
        fault(c.fault) {
    for (int axis = 0; axis < depth; ++axis) {
      bounds[axis] = rule.bounds[axis];
      strides[axis] = rule.strides[axis];
    }
  }

  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    int64_t offset = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t given = indices[i * depth + axis];
      const int64_t index = given < 0 && counts_from_end ? given + bounds[axis] : given;
      if (index < 0 || index >= bounds[axis]) {
        fault.Report(given, bounds[axis]);
        offset = -1;
        break;
      }
      offset += index * strides[axis];
    }
    offsets[i] = offset;
  }

  int depth;
  bool counts_from_end;
  int64_t bounds[Shape::kMaxRank] = {};
  int64_t strides[Shape::kMaxRank] = {};
  Indices indices;
  int64_t* offsets;
  FaultSink fault;
};

// Writes input 1 into the output, at the offset in input 2.
template <typename W>
struct WriteBox {
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    // See OpTraits::skips_after_fault.
    if (*offset < 0 || (fault != nullptr && fault->failed != 0)) return;
    int64_t at[1];
    walk.Offsets(i, at);
    to[*offset + at[0]] = from[i];
  }

  Walk walk;
  const W* from;
  const int64_t* offset;
  W* to;
  const FaultRecord* fault;
};

template <typename Each>
absl::Status RunWriteBox(const KernelContext& c) {
  const TensorView& box = c.input(1);
  Walk walk = BroadcastWalk(box.shape, {&c.output().shape});
  walk.Collapse();
  return VisitWord(SizeOf(box.dtype), [&]<typename W>(W) {
    return Each::Run(c, box.size(), 8192,
                     WriteBox<W>{walk, box.as<W>(), c.input(2).as<int64_t>(), c.output().as<W>(),
                                 StateOf(c.fault).record});
  });
}

// In the order of ScatterMode.
enum class Combiner { kUpdate, kAdd, kMul, kMin, kMax };

template <typename F>
TESSERA_HOST_DEVICE F Combined(Combiner combiner, F old_value, F update) {
  using Wrapping = std::conditional_t<std::is_integral_v<F>, uint64_t, F>;
  switch (combiner) {
    case Combiner::kAdd:
      return static_cast<F>(static_cast<Wrapping>(old_value) + static_cast<Wrapping>(update));
    case Combiner::kMul: {
      const Wrapping product = static_cast<Wrapping>(old_value) * static_cast<Wrapping>(update);
      return static_cast<F>(product);
    }
    case Combiner::kMin:
      return old_value < update || IsNan(old_value) ? old_value : update;
    case Combiner::kMax:
      return old_value > update || IsNan(old_value) ? old_value : update;
    default:
      return update;
  }
}

// ScatterRows takes a table [rows, inner], row numbers [count] and updates [count, inner]. It skips
// a number that is out of range.
namespace cpu {
absl::Status Offsets(Target, const OffsetRule& rule, const KernelContext& context);
absl::Status WriteSlice(Target, const KernelContext& context);
absl::Status ScatterRows(Target, Combiner combiner, const KernelContext& context);
inline size_t ScatterRowsScratch(Target, const KernelContext&) { return 0; }
}  // namespace cpu
namespace cuda {
absl::Status Offsets(Target, const OffsetRule& rule, const KernelContext& context);
absl::Status WriteSlice(Target, const KernelContext& context);
absl::Status ScatterRows(Target, Combiner combiner, const KernelContext& context);
size_t ScatterRowsScratch(Target, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
