// Kernels that compute each output element from its position. Both backends instantiate them.
// `Each::Run(context, count, grain, f)` calls f(i) for each i on the device.
#pragma once

#include <algorithm>

#include "tessera/ops/kernels/entry_points.h"
#include "tessera/ops/kernels/random.h"

namespace tessera::internal {

// Integers of any index dtype.
struct Indices {
  explicit Indices(const TensorView& view) : data(view.data), dtype(view.dtype) {}
  TESSERA_HOST_DEVICE int64_t operator[](int64_t i) const {
    if (dtype == DType::kInt32) return static_cast<const int32_t*>(data)[i];
    if (dtype == DType::kInt64) return static_cast<const int64_t*>(data)[i];
    return static_cast<const uint8_t*>(data)[i];
  }

  const void* data;
  DType dtype;
};

// A table as [outer, rows, inner], and what is gathered from it as [outer, count, inner].
struct GatherSizes {
  GatherSizes(const Shape& table, const TensorView& indices, const Attrs& attrs) {
    int64_t axis = attrs.Get<int64_t>("axis");
    if (axis < 0) axis += table.rank();
    outer = table.Product(0, axis), rows = table[axis], count = indices.size();
    inner = table.Product(axis + 1, table.rank());
  }

  int64_t outer, rows, count, inner;
};

// Moves bytes without caring for their type.
template <size_t kBytes>
struct alignas(kBytes) Word {
  unsigned char bytes[kBytes];
};

template <typename Visitor>
auto VisitWord(size_t bytes, const Visitor& visit) {
  if (bytes == 16) return visit(Word<16>());
  if (bytes == 8) return visit(Word<8>());
  if (bytes == 4) return visit(Word<4>());
  return bytes == 2 ? visit(Word<2>()) : visit(Word<1>());
}

// The largest word that divides all of `sizes`, which are byte counts and addresses.
template <typename... Sizes>
size_t WidestWord(Sizes... sizes) {
  const auto bits = (16 | ... | uintptr_t(sizes));
  return bits & -bits;
}

struct CheckIndices {
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    if (indices[i] < 0 || indices[i] >= rows) fault.Report(indices[i], rows);
  }
  Indices indices;
  int64_t rows;
  FaultSink fault;
};

template <typename W>
struct GatherWords {
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t slot = Walk::Divide(i, sizes.inner);
    const int64_t outer = Walk::Divide(slot, sizes.count);
    const int64_t row = indices[slot - outer * sizes.count];
    const bool valid = row >= 0 && row < sizes.rows;
    if (!valid && i == slot * sizes.inner) fault.Report(row, sizes.rows);
    to[i] = valid ? from[(outer * sizes.rows + row - slot) * sizes.inner + i] : W{};
  }
  GatherSizes sizes;
  Indices indices;
  const W* from;
  W* to;
  FaultSink fault;
};

template <typename W>
struct OneHotWords {
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t slot = Walk::Divide(i, inner);
    const int64_t outer = Walk::Divide(slot, depth);
    to[i] = indices[(outer - slot) * inner + i] == slot - outer * depth ? *on : *off;
  }
  Indices indices;
  int64_t depth, inner;
  const W* on;
  const W* off;
  W* to;
};

template <typename T>
struct RangeValues {
  using Step = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    if constexpr (std::is_integral_v<T>) {
      to[i] = T(uint64_t(start) + uint64_t(i) * uint64_t(delta));
    } else {
      to[i] = T(ComputeType<T>(std::fma(double(i), delta, start)));
    }
  }
  Step start, delta;
  T* to;
};

// `key` is a seed and a counter, in device memory so that a captured graph sees them change.
template <typename T, IndexedOp kOp>
struct RandomValues {
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    if constexpr (kOp == IndexedOp::kUniform) {
      to[i] = T(UnitInterval<T>(Philox(key[0], key[1], i).Wide(0)));
    } else if constexpr (kOp == IndexedOp::kNormal) {
      to[i] = T(StandardNormal<ComputeType<T>>(Philox(key[0], key[1], i)));
    } else {
      to[i] = T(Permute(key[0], key[1], i, count));
    }
  }
  const uint64_t* key;
  int64_t count;
  T* to;
};

inline constexpr int64_t kIndexedGrain = 8192;

template <typename Each>
absl::Status RunGather(const KernelContext& c) {
  const TensorView& table = c.input(0);
  const Indices indices(c.input(1));
  GatherSizes sizes(table.shape, c.input(1), c.attrs);
  if (c.output().size() == 0) {
    return Each::Run(c, sizes.count, kIndexedGrain, CheckIndices{indices, sizes.rows, c.fault});
  }
  const size_t row_bytes = sizes.inner * SizeOf(table.dtype);
  return VisitWord(WidestWord(row_bytes, table.data, c.output().data), [&]<typename W>(W) {
    sizes.inner = row_bytes / sizeof(W);
    return Each::Run(c, c.output().bytes() / sizeof(W), kIndexedGrain,
                     GatherWords<W>{sizes, indices, table.as<W>(), c.output().as<W>(), c.fault});
  });
}

template <typename Each>
absl::Status RunOneHot(const KernelContext& c) {
  const Shape& shape = c.output().shape;
  const int64_t given = c.attrs.Get<int64_t>("axis", -1);
  const int64_t axis = given < 0 ? shape.rank() - 1 : given;
  return VisitWord(SizeOf(c.output().dtype), [&]<typename W>(W) {
    return Each::Run(
        c, shape.num_elements(), kIndexedGrain,
        OneHotWords<W>{Indices(c.input(0)), shape[axis], shape.Product(axis + 1, shape.rank()),
                       c.input(1).as<W>(), c.input(2).as<W>(), c.output().as<W>()});
  });
}

template <typename Each>
absl::Status RunRange(const KernelContext& c) {
  absl::Status status;
  VisitDType<kSignedTypes>(c.output().dtype, [&]<typename T>(T) {
    using Step = typename RangeValues<T>::Step;
    status = Each::Run(
        c, c.output().size(), kIndexedGrain,
        RangeValues<T>{c.attrs.Get<Step>("start"), c.attrs.Get<Step>("delta"), c.output().as<T>()});
  });
  return status;
}

template <typename Each, IndexedOp kOp, DTypeSet kSet>
absl::Status RunRandom(const KernelContext& c) {
  absl::Status status;
  const int64_t count = c.output().size();
  VisitDType<kSet>(c.output().dtype, [&]<typename T>(T) {
    status = Each::Run(c, count, kIndexedGrain / 4,
                       RandomValues<T, kOp>{c.input(0).as<uint64_t>(), count, c.output().as<T>()});
  });
  return status;
}

template <typename Each>
absl::Status RunIndexed(IndexedOp op, const KernelContext& c) {
  switch (op) {
    case IndexedOp::kGather:
      return RunGather<Each>(c);
    case IndexedOp::kOneHot:
      return RunOneHot<Each>(c);
    case IndexedOp::kRange:
      return RunRange<Each>(c);
    case IndexedOp::kUniform:
      return RunRandom<Each, IndexedOp::kUniform, kFloatingTypes>(c);
    case IndexedOp::kNormal:
      return RunRandom<Each, IndexedOp::kNormal, kFloatingTypes>(c);
    default:
      return RunRandom<Each, IndexedOp::kPermutation, kIndexTypes>(c);
  }
}

}  // namespace tessera::internal
