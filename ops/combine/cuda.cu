// All-reduce among the slices of a card: each input is read once, and each output written once.
#include "tessera/ops/combine/kernels.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {
namespace {

template <int kCapacity>
struct Members {
  const void* inputs[kCapacity];
  void* outputs[kCapacity];
  int64_t sizes[kCapacity <= kMaxUnevenCombined ? kCapacity : 1];  // Of each part, or of all.
  int input_count;                                                 // For each part.
  int output_count;
};

template <typename T>
constexpr int kWidth = 16 / std::max(sizeof(T), size_t{2});

template <typename T, int kCapacity>
__global__ void __launch_bounds__(kBlock)
    CombineKernel(const __grid_constant__ Members<kCapacity> members, CombineRule rule, int width) {
  using P = Pack<T, kWidth<T>>;
  constexpr int kInFlight = kCapacity < 4 ? kCapacity : 4;
  const int64_t size = members.sizes[kCapacity <= kMaxUnevenCombined ? blockIdx.y : 0];
  const int64_t first = ThreadIndex() * width;
  if (first >= size) return;
  const int count = static_cast<int>(min(int64_t{width}, size - first));
  const void* const* inputs = members.inputs + blockIdx.y * members.input_count;
  void* const* outputs = members.outputs + blockIdx.y * members.output_count;
  Wide<T> merged[kWidth<T>] = {};
  for (int start = 0; start < members.input_count; start += kInFlight) {
    P packs[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (start + k < members.input_count) {
        packs[k] = P::Load(static_cast<const T*>(inputs[start + k]) + first, count);
      }
    }
    rule.Visit([&](auto reducer) {
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (start + k >= members.input_count) break;
#pragma unroll
        for (int i = 0; i < kWidth<T>; ++i) {
          const Wide<T> value = packs[k].at[i];
          merged[i] = start + k == 0 ? value : reducer.Merge(merged[i], value);
        }
      }
    });
  }
  P result;
#pragma unroll
  for (int i = 0; i < kWidth<T>; ++i) {
    if (rule.divisor != 1) merged[i] /= static_cast<Wide<T>>(rule.divisor);
    result.at[i] = static_cast<T>(merged[i]);
  }
  for (int k = 0; k < members.output_count; ++k) {
    result.Store(static_cast<T*>(outputs[k]) + first, count);
  }
}

// The pointers are passed by value as kernel arguments. kCapacity keeps the arguments small when
// there are few inputs and outputs.
template <typename T, int kCapacity>
absl::Status LaunchCombine(const CombineRule& rule, const KernelContext& c) {
  Members<kCapacity> members = {};
  bool aligned = true;
  for (const TensorView* input : c.inputs) {
    members.inputs[members.input_count++] = input->data;
    aligned = aligned && Pack<T, kWidth<T>>::Fits(input->data);
  }
  for (const TensorView* output : c.outputs) {
    members.outputs[members.output_count++] = output->data;
    aligned = aligned && Pack<T, kWidth<T>>::Fits(output->data);
  }
  const int width = aligned ? kWidth<T> : 1;
  members.input_count /= rule.parts;
  members.output_count /= rule.parts;
  int64_t size = 0;
  for (int part = 0; part < std::min<int>(rule.parts, std::size(members.sizes)); ++part) {
    members.sizes[part] = c.output(part * members.output_count).size();
    size = std::max(size, members.sizes[part]);
  }
  return Launch<CombineKernel<T, kCapacity>>(
      c, {DivideUp(DivideUp(size, width), kBlock), rule.parts}, kBlock, members, rule, width);
}

}  // namespace

absl::Status Combine(Target, const CombineRule& rule, const KernelContext& c) {
  const size_t members = std::max(c.inputs.size(), c.outputs.size());
  absl::Status status;
  VisitDType<kArithmeticTypes>(c.output().dtype, [&]<typename T>(T) {
    status = members <= 2                    ? LaunchCombine<T, 2>(rule, c)
             : members <= kMaxUnevenCombined ? LaunchCombine<T, kMaxUnevenCombined>(rule, c)
                                             : LaunchCombine<T, kMaxCombined>(rule, c);
  });
  return status;
}

}  // namespace tessera::internal::cuda
