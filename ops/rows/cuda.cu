// Ops that normalize each row of the last axis. A warp or a block serves one row.
#include "tessera/ops/rows/kernels.h"
#include "tessera/ops/support/elements.h"
#include "tessera/ops/support/group_reduce.cuh"
#include "tessera/ops/support/reducers.h"

namespace tessera::internal::cuda {
namespace {

constexpr int kWidth = 4;
// Elements in each thread's registers.
template <typename T>
constexpr int kHeld = sizeof(T) < 8 ? 32 : 8;
constexpr int kLargestGroup = 1024;

struct RowArguments {
  int64_t rows, size;
  bool aligned;
  const void* x;
  void* y;
  Indices labels;
  void* losses;
  const void* scale;
  const void* offset;
  double epsilon;
  bool ignores_label;
  FaultSink fault;
};

// A row that fits the group's registers is read from memory once.
template <typename T, int kStep>
class RegisterRow {
 public:
  using F = ComputeType<T>;
  using P = Pack<T, kStep>;

  __device__ RegisterRow(const T* x, int64_t size) : size_(static_cast<int>(size)) {
    ForEachPack([&](int k, int column) { packs_[k] = P::Load(x + column, kStep); });
  }

  template <typename R, typename Function>
  __device__ F Reduce(const Function& f) const {
    F result = R::template Identity<F>();
    ForEachPack([&](int k, int) {
#pragma unroll
      for (const T value : packs_[k].at) result = R::Merge(result, f(F{value}));
    });
    return ReduceGroup<R>(result);
  }

  template <typename Function>
  __device__ void Write(T* y, const Function& f) const {
    ForEachPack([&](int k, int column) {
      P pack;
#pragma unroll
      for (int i = 0; i < kStep; ++i) pack.at[i] = T(f(F{packs_[k].at[i]}, column + i));
      pack.Store(y + column, kStep);
    });
  }

 private:
  template <typename Visitor>
  __device__ __forceinline__ void ForEachPack(const Visitor& visit) const {
#pragma unroll
    for (int k = 0; k < kHeld<T> / kStep; ++k) {
      const int column = (k * blockDim.x + threadIdx.x) * kStep;
      if (column < size_) visit(k, column);
    }
  }

  int size_;
  P packs_[kHeld<T> / kStep];
};

// A row too long for the registers is read from memory again for each pass.
template <typename T>
class StreamedRow {
 public:
  using F = ComputeType<T>;

  __device__ StreamedRow(const T* x, int64_t size) : x_(x), size_(size) {}

  template <typename R, typename Function>
  __device__ F Reduce(const Function& f) const {
    F result = R::template Identity<F>();
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < size_; i += blockDim.x)
      result = R::Merge(result, f(F{x_[i]}));
    return ReduceGroup<R>(result);
  }

  template <typename Function>
  __device__ void Write(T* __restrict__ y, const Function& f) const {
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < size_; i += blockDim.x) y[i] = T(f(F{x_[i]}, i));
  }

 private:
  const T* __restrict__ x_;
  int64_t size_;
};

// Arguments here are at most 0, where the hardware's exponential is accurate enough.
__device__ float ExpOfShifted(float x) { return __expf(x); }
__device__ double ExpOfShifted(double x) { return exp(x); }

template <typename T, typename Row>
__device__ void LayerNormRow(const RowArguments& a, const Row& row, const T* x, T* y) {
  using F = ComputeType<T>;
  const F first = x[0];
  F rescale = 1;
  F epsilon = F(a.epsilon);
  F mean = 0;
  F spread = 0;
  const auto shift = [&](F v) { return fma(v, rescale, -first * rescale); };
#pragma unroll 1
  for (;;) {
    mean = row.template Reduce<SumReducer>(shift) / F(a.size);
    const auto square = [&](F v) { return (shift(v) - mean) * (shift(v) - mean); };
    spread = row.template Reduce<SumReducer>(square) / F(a.size) + epsilon;
    const F wanted = LayerNormRescale(spread, first);
    if (wanted == 1 || rescale != 1) break;
    rescale = wanted;
    epsilon = F(a.epsilon * wanted * wanted);
  }
  const F factor = 1 / sqrt(spread);
  row.Write(y, [&](F v, int64_t i) {
    return (shift(v) - mean) * factor * F{static_cast<const T*>(a.scale)[i]} +
           F{static_cast<const T*>(a.offset)[i]};
  });
}

template <RowOp kOp, typename T, typename Row>
__device__ void SoftmaxRow(const RowArguments& a, const Row& row, int64_t r, const T* x, T* y) {
  using F = ComputeType<T>;
  const int64_t label = kOp == RowOp::kCrossEntropy ? a.labels[r] : -1;
  if (kOp == RowOp::kCrossEntropy && a.ignores_label && label == kIgnoredLabel) {
    row.Write(y, [](F, int64_t) { return F{0}; });
    if (threadIdx.x == 0) static_cast<T*>(a.losses)[r] = T(F{0});
    return;
  }
  const F max = row.template Reduce<ExtremeReducer<true>>([](F v) { return v; });
  const F sum = row.template Reduce<SumReducer>([&](F v) { return ExpOfShifted(v - max); });
  F rest = sum - 1;
  if (kOp != RowOp::kSoftmax && sum < kResumThreshold) {
    rest =
        row.template Reduce<SumReducer>([&](F v) { return v < max ? ExpOfShifted(v - max) : 0; });
  }
  const F scale = kOp == RowOp::kLogSoftmax ? log1p(rest) : 1 / sum;
  row.Write(y, [&](F v, int64_t i) {
    if constexpr (kOp == RowOp::kLogSoftmax) {
      return v - max - scale;
    } else {
      const F probability = ExpOfShifted(v - max) * scale;
      if (kOp == RowOp::kSoftmax || i != label) return probability;
      return v == max ? -rest * scale : probability - 1;
    }
  });
  if (kOp == RowOp::kCrossEntropy && threadIdx.x == 0) {
    const bool valid = label >= 0 && label < a.size;
    if (!valid) a.fault.Report(label, a.size);
    static_cast<T*>(a.losses)[r] = T(valid ? log1p(rest) - (F{x[label]} - max) : F(NAN));
  }
}

template <typename T, typename Row, RowOp kOp>
__global__ void __launch_bounds__(kLargestGroup) RowKernel(const __grid_constant__ RowArguments a) {
  const int64_t r = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (r >= a.rows) return;
  const T* x = static_cast<const T*>(a.x) + r * a.size;
  T* y = static_cast<T*>(a.y) + r * a.size;
  const Row row(x, a.size);
  if constexpr (kOp == RowOp::kLayerNorm) {
    LayerNormRow(a, row, x, y);
  } else {
    SoftmaxRow<kOp>(a, row, r, x, y);
  }
}

template <typename T, RowOp kOp>
absl::Status LaunchRows(const RowArguments& a, const KernelContext& context) {
  const int group = PowerOfTwoFor(DivideUp(a.size, kHeld<T>), kWarp, kLargestGroup);
  const int rows_in_block = group == kWarp ? 4 : 1;
  const auto blocks = DivideUp(a.rows, rows_in_block);
  const dim3 threads(group, rows_in_block);
  if (a.size > kLargestGroup * kHeld<T>)
    return Launch<RowKernel<T, StreamedRow<T>, kOp>>(context, blocks, threads, a);
  return a.aligned ? Launch<RowKernel<T, RegisterRow<T, kWidth>, kOp>>(context, blocks, threads, a)
                   : Launch<RowKernel<T, RegisterRow<T, 1>, kOp>>(context, blocks, threads, a);
}

}  // namespace

absl::Status Rows(Target, RowRule rule, const KernelContext& c) {
  const RowOp op = rule.op;
  const TensorView& x = c.input(0);
  const TensorView& last = *c.inputs.back();
  RowArguments a = {.rows = x.size() / x.shape[-1],
                    .size = x.shape[-1],
                    .aligned = x.shape[-1] % kWidth == 0,
                    .x = x.data,
                    .y = c.outputs.back()->data,
                    .labels = Indices(last),
                    .losses = c.output(0).data,
                    .scale = op == RowOp::kLayerNorm ? c.input(1).data : nullptr,
                    .offset = last.data,
                    .epsilon = rule.epsilon,
                    .ignores_label = rule.ignores_label,
                    .fault = c.fault};
  absl::Status status;
  VisitDType<kFloatingTypes>(x.dtype, [&]<typename T>(T) {
    a.aligned = a.aligned && Pack<T, kWidth>::Fits(a.x) && Pack<T, kWidth>::Fits(a.y);
    status = op == RowOp::kSoftmax      ? LaunchRows<T, RowOp::kSoftmax>(a, c)
             : op == RowOp::kLogSoftmax ? LaunchRows<T, RowOp::kLogSoftmax>(a, c)
             : op == RowOp::kLayerNorm  ? LaunchRows<T, RowOp::kLayerNorm>(a, c)
                                        : LaunchRows<T, RowOp::kCrossEntropy>(a, c);
  });
  return status;
}

}  // namespace tessera::internal::cuda
