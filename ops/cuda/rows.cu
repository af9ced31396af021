// Ops that normalize each row of the last axis. A warp or a block serves one row.
#include "tessera/ops/cuda/group_reduce.cuh"
#include "tessera/ops/kernels/indexed.h"
#include "tessera/ops/kernels/reduction.h"

namespace tessera::internal::cuda {
namespace {

constexpr int kWidth = 4;
constexpr int kPacks = 4;  // For each thread.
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
  FaultSink fault;
};

// A row that fits the group's registers is read from memory once.
template <typename T>
class HeldRow {
 public:
  using F = ComputeType<T>;
  using P = Pack<T, kWidth>;

  __device__ HeldRow(const T* x, int64_t size, bool aligned)
      : size_(static_cast<int>(size)), aligned_(aligned) {
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      P pack = {};
      if (aligned_ && Column(k, 0) < size_) pack = P::Load(x + Column(k, 0), kWidth);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (!aligned_ && Column(k, i) < size_) pack.at[i] = x[Column(k, i)];
        values_[k][i] = pack.at[i];
      }
    }
  }

  template <typename R, typename Function>
  __device__ F Reduce(const Function& f) const {
    F result = R::template Identity<F>();
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (Column(k, i) < size_) result = R::Merge(result, f(values_[k][i]));
      }
    }
    return ReduceGroup<R>(result);
  }

  template <typename Function>
  __device__ void Write(T* y, const Function& f) const {
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      P pack;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (Column(k, i) < size_) pack.at[i] = T(f(values_[k][i], Column(k, i)));
        if (!aligned_ && Column(k, i) < size_) y[Column(k, i)] = pack.at[i];
      }
      if (aligned_ && Column(k, 0) < size_) pack.Store(y + Column(k, 0), kWidth);
    }
  }

 private:
  __device__ int Column(int k, int i) const { return (k * blockDim.x + threadIdx.x) * kWidth + i; }

  int size_;
  bool aligned_;
  F values_[kPacks][kWidth];
};

// A longer one is read again for each step.
template <typename T>
class StreamedRow {
 public:
  using F = ComputeType<T>;

  __device__ StreamedRow(const T* x, int64_t size, bool) : x_(x), size_(size) {}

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

template <typename T, typename Row, RowOp kOp>
__global__ void __launch_bounds__(kLargestGroup, sizeof(T) < 8 && kOp <= RowOp::kLogSoftmax ? 2 : 1)
    RowKernel(const __grid_constant__ RowArguments a) {
  using F = ComputeType<T>;
  const int64_t r = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (r >= a.rows) return;
  const T* x = static_cast<const T*>(a.x) + r * a.size;
  T* y = static_cast<T*>(a.y) + r * a.size;
  const Row row(x, a.size, a.aligned);
  const auto same = [](F v) { return v; };
  if constexpr (kOp == RowOp::kLayerNorm) {
    const F mean = row.template Reduce<SumReducer>(same) / F(a.size);
    const F squares = row.template Reduce<SumReducer>([&](F v) { return (v - mean) * (v - mean); });
    const F factor = 1 / sqrt(squares / F(a.size) + F(a.epsilon));
    row.Write(y, [&](F v, int64_t i) {
      return (v - mean) * factor * F{static_cast<const T*>(a.scale)[i]} +
             F{static_cast<const T*>(a.offset)[i]};
    });
  } else {
    const F max = row.template Reduce<ExtremeReducer<true>>(same);
    const F sum = row.template Reduce<SumReducer>([&](F v) { return ExpOfShifted(v - max); });
    const F scale = kOp == RowOp::kLogSoftmax ? log(sum) : 1 / sum;
    const int64_t label = kOp == RowOp::kCrossEntropy ? a.labels[r] : -1;
    row.Write(y, [&](F v, int64_t i) {
      if constexpr (kOp == RowOp::kLogSoftmax)
        return v - max - scale;
      else
        return ExpOfShifted(v - max) * scale - (kOp == RowOp::kCrossEntropy && i == label);
    });
    if (kOp == RowOp::kCrossEntropy && threadIdx.x == 0) {
      const bool valid = label >= 0 && label < a.size;
      if (!valid) a.fault.Report(label, a.size);
      static_cast<T*>(a.losses)[r] = T(valid ? log(sum) - (F{x[label]} - max) : F(NAN));
    }
  }
}

template <typename T, RowOp kOp>
absl::Status LaunchRows(const RowArguments& a, const KernelContext& context) {
  const int group = PowerOfTwoFor(DivideUp(a.size, kPacks * kWidth), kWarp, kLargestGroup);
  const int rows_in_block = group == kWarp ? 4 : 1;
  const bool held = a.size <= kLargestGroup * kPacks * kWidth;
  return Launch(context, held ? RowKernel<T, HeldRow<T>, kOp> : RowKernel<T, StreamedRow<T>, kOp>,
                DivideUp(a.rows, rows_in_block), dim3(group, rows_in_block), a);
}

}  // namespace

absl::Status Rows(RowOp op, const KernelContext& c) {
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
                    .epsilon = c.attrs.Get<double>("epsilon"),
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
