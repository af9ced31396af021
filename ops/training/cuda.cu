#include "tessera/ops/support/group_reduce.cuh"
#include "tessera/ops/support/reducers.h"
#include "tessera/ops/training/kernels.h"

namespace tessera::internal::cuda {
namespace {

constexpr int kPerThread = 2;

template <typename T>
struct Parameters {
  UpdatedArrays<T> arrays[kMaxUpdatedParameters];
  int64_t end_block[kMaxUpdatedParameters];
};

// One launch updates every parameter: each block finds the one that it belongs to.
template <typename T, int kSlots>
__global__ void __launch_bounds__(kBlock)
    UpdateKernel(const __grid_constant__ Parameters<T> parameters, UpdateRule rule,
                 UpdateScalars scalars) {
  int which = 0;
  while (blockIdx.x >= parameters.end_block[which]) ++which;
  const UpdatedArrays<T>& arrays = parameters.arrays[which];
  const int64_t block = blockIdx.x - (which == 0 ? 0 : parameters.end_block[which - 1]);
  const Updater<T, kSlots> updater(rule, scalars);
  const bool applies = scalars.TakesStep();
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    const int64_t i = (block * kPerThread + k) * kBlock + threadIdx.x;
    if (i < arrays.size) applies ? updater.Apply(arrays, i) : updater.Skip(arrays, i);
  }
}

template <typename T, int kSlots>
absl::Status LaunchUpdate(const UpdateRule& rule, const KernelContext& c) {
  Parameters<T> parameters = {};
  int64_t blocks = 0;
  for (int i = 0; i < rule.count; ++i) {
    parameters.arrays[i] = UpdatedArrays<T>(rule, c, i);
    parameters.end_block[i] = blocks += DivideUp(c.input(i).size(), kBlock * kPerThread);
  }
  return Launch<UpdateKernel<T, kSlots>>(c, blocks, kBlock, parameters, rule,
                                         UpdateScalars(rule, c));
}

// There is one value for each row of a batch, so one block is enough.
template <typename T>
__global__ void __launch_bounds__(kBlock) LabelledMeanKernel(LabelledMeanOf<T> mean) {
  mean.Write(ReduceGroup<SumReducer>(mean.Add(threadIdx.x, kBlock)), threadIdx.x, kBlock);
}

}  // namespace

absl::Status Update(Target, const UpdateRule& rule, const KernelContext& c) {
  absl::Status status;
  VisitUpdate(c.output().dtype, rule.slots, [&]<typename T, typename Slots>(T, Slots) {
    status = LaunchUpdate<T, Slots::value>(rule, c);
  });
  return status;
}

absl::Status ScaledDifference(Target, double factor, const KernelContext& c) {
  absl::Status status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    status = Each::Run(c, c.output().size(), 0, ScaledDifferenceOf<T>(factor, c));
  });
  return status;
}

absl::Status LabelledMean(Target, const KernelContext& c) {
  absl::Status status;
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    status = Launch<LabelledMeanKernel<T>>(c, 1, kBlock, LabelledMeanOf<T>(c));
  });
  return status;
}

}  // namespace tessera::internal::cuda
