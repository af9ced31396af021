// One kernel for every elementwise op, with any broadcasting.
#pragma once

#include <cstring>

#include "tessera/ops/cuda/launch.cuh"
#include "tessera/ops/kernels/elementwise.h"
#include "tessera/ops/kernels/entry_points.h"

namespace tessera::internal::cuda {

struct MapArguments {
  const void* inputs[Walk::kMaxOperands];  // Null for a host scalar, which is in `scalars`.
  int64_t scalars[Walk::kMaxOperands];
  void* out;
  int64_t size;
  int width;  // Elements for each thread: a whole pack, or 1 where packs would be misaligned.
  FaultSink fault;
  Walk walk;
};

template <typename T, int kWidth>
__device__ Pack<T, kWidth> LoadOperand(const MapArguments& args, int k, int64_t offset, int count) {
  const T* from = static_cast<const T*>(args.inputs[k]);
  if (from != nullptr && args.walk.inner_stride(k) != 0) {
    return Pack<T, kWidth>::Load(from + offset, count);
  }
  const T value = from != nullptr ? from[offset] : *reinterpret_cast<const T*>(&args.scalars[k]);
  Pack<T, kWidth> pack;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) pack.at[i] = value;
  return pack;
}

template <typename M, int kWidth, int... kInputs>
__global__ void __launch_bounds__(kBlock) MapKernel(const __grid_constant__ MapArguments args) {
  const int64_t first = ThreadIndex() * args.width;
  if (first >= args.size) return;
  const int count = static_cast<int>(min(int64_t{args.width}, args.size - first));
  int64_t offsets[sizeof...(kInputs)];
  args.walk.Offsets(first, offsets);
  Pack<typename M::Out, kWidth> result;
  [&](const auto&... operands) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (!M::kMayFault || i < count) result.at[i] = M::Apply(args.fault, operands.at[i]...);
    }
  }(LoadOperand<typename M::template In<kInputs>, kWidth>(args, kInputs, offsets[kInputs],
                                                          count)...);
  result.Store(static_cast<typename M::Out*>(args.out) + first, count);
}

inline MapArguments MakeMapArguments(const KernelContext& c, int width) {
  MapArguments args = {};
  args.out = c.output().data;
  args.size = c.output().size();
  args.fault = c.fault;
  args.walk = ElementwiseWalk(c);
  bool packs = args.walk.rank == 1 || args.walk.inner() % width == 0;
  const auto aligned = [&](const TensorView& view) {
    return reinterpret_cast<uintptr_t>(view.data) % (SizeOf(view.dtype) * width) == 0;
  };
  for (size_t k = 0; k < c.inputs.size(); ++k) {
    const TensorView& input = c.input(k);
    if (input.is_host_scalar) {
      std::memcpy(&args.scalars[k], input.data, SizeOf(input.dtype));
    } else {
      args.inputs[k] = input.data;
      packs = packs && (args.walk.inner_stride(k) == 0 || aligned(input));
    }
  }
  args.width = packs && aligned(c.output()) ? width : 1;
  return args;
}

template <typename M, int kWidth, int... kInputs>
absl::Status LaunchMap(const KernelContext& c, std::integer_sequence<int, kInputs...>) {
  if (c.output().size() == 0) return absl::OkStatus();
  const MapArguments args = MakeMapArguments(c, kWidth);
  const int64_t threads = DivideUp(args.size, args.width);
  return Launch(c, MapKernel<M, kWidth, kInputs...>, DivideUp(threads, kBlock),
                PowerOfTwoFor(threads, kWarp, kBlock), args);
}

struct Launchers {
  using Function = absl::Status (*)(const KernelContext&);

  template <typename Op, typename T>
  static absl::Status Run(const KernelContext& c) {
    using M = Mapped<Op, T>;
    constexpr int kWidth = 16 / std::max({sizeof(T), sizeof(typename M::Out), size_t{2}});
    return LaunchMap<M, kWidth>(c, std::make_integer_sequence<int, Op::kArity>());
  }
  template <typename Op, typename T>
  static constexpr Function For() {
    return Run<Op, T>;
  }
};

template <typename List>
absl::Status Map(int index, const KernelContext& context) {
  const int dtype = static_cast<int>(context.inputs.back()->dtype);
  return MapTable<Launchers, List>::kEntries[index][dtype](context);
}

}  // namespace tessera::internal::cuda
