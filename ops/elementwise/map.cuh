// The kernels of the elementwise ops.
#pragma once

#include <cstring>

#include "tessera/ops/elementwise/map_op.h"
#include "tessera/ops/support/launch.cuh"
#include "tessera/ops/support/walk.h"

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

template <int kArity>
struct FlatArguments {
  const void* inputs[kArity];
  void* out;
  int64_t packs;
};

// The fast path for whole, aligned packs without broadcasting. A small op spends most of its time
// fetching the kernel's code and arguments, so this kernel keeps both small.
template <typename M, int kWidth, int... kInputs>
__global__ void __launch_bounds__(kBlock) FlatKernel(FlatArguments<sizeof...(kInputs)> args) {
  const int64_t i = ThreadIndex();
  if (i >= args.packs) return;
  using Out = Pack<typename M::Out, kWidth>;
  Out result;
  [&](const auto... operands) {
#pragma unroll
    for (int k = 0; k < kWidth; ++k) result.at[k] = M::Apply({}, operands.at[k]...);
  }(static_cast<const Pack<typename M::template In<kInputs>, kWidth>*>(args.inputs[kInputs])[i]...);
  static_cast<Out*>(args.out)[i] = result;
}

inline bool IsFlat(const KernelContext& c, int width) {
  const int64_t size = c.output().size();
  auto addresses = reinterpret_cast<uintptr_t>(c.output().data);
  for (const TensorView* input : c.inputs) {
    if (input->size() != size) return false;
    addresses |= reinterpret_cast<uintptr_t>(input->data);
  }
  return size % width == 0 && addresses % 16 == 0;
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
  // For float32 only, which bounds the library's size and its compile time.
  if constexpr (std::is_same_v<typename M::template In<0>, float> && !M::kMayFault) {
    if (IsFlat(c, kWidth)) {
      const FlatArguments<sizeof...(kInputs)> flat = {
          {c.input(kInputs).data...}, c.output().data, c.output().size() / kWidth};
      return Launch<FlatKernel<M, kWidth, kInputs...>>(
          c, DivideUp(flat.packs, kBlock), PowerOfTwoFor(flat.packs, kWarp, kBlock), flat);
    }
  }
  const MapArguments args = MakeMapArguments(c, kWidth);
  const int64_t threads = DivideUp(args.size, args.width);
  return Launch<MapKernel<M, kWidth, kInputs...>>(c, DivideUp(threads, kBlock),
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

template <typename Op>
absl::Status Map(Target, const KernelContext& context) {
  const int dtype = static_cast<int>(context.inputs.back()->dtype);
  return MapTable<Launchers, Op>::kByDType[dtype](context);
}

#define TESSERA_INSTANTIATE(Name) template absl::Status Map<Name##Op>(Target, const KernelContext&);

}  // namespace tessera::internal::cuda
