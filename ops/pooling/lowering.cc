#include "tessera/ops/pooling/lowering.h"

#include "tessera/ops/convolution/lowering.h"
#include "tessera/ops/reduction/lowering.h"

namespace tessera::internal::hlo {
namespace {

// All values here have their channels first.

// Returns `field` of each spatial axis, preceded by `leading` for the batch and the channel axes.
Ints AlongAllAxes(const Window& w, int64_t WindowAxis::* field, int64_t leading) {
  Ints numbers = w.Along(field);
  numbers.insert(numbers.begin(), 2, leading);
  return numbers;
}

SlidingWindow WithoutPadding(const Window& w) {
  const Ints zeros(w.rank + 2, 0);
  return {AlongAllAxes(w, &WindowAxis::taps, 1), AlongAllAxes(w, &WindowAxis::stride, 1),
          AlongAllAxes(w, &WindowAxis::dilation, 1), zeros, zeros};
}

absl::Span<const WindowAxis> AxesOf(const Window& w) {
  return absl::MakeConstSpan(w.axes).last(w.rank);
}

// Pads or crops the images to just what the windows read.
Value FitToWindows(const Value& images, const Window& w, const Term& filler) {
  Ints dims = {w.batch, w.in_channels};
  for (const WindowAxis& axis : AxesOf(w)) {
    dims.push_back((axis.output - 1) * axis.stride + axis.extent());
  }
  return Place(images, dims, AlongAllAxes(w, &WindowAxis::before, 0), filler);
}

// What each window's sum is divided by.
Value Counts(const Value& model, const PoolParams& params) {
  const PoolSum<float> kernel = {params, nullptr, nullptr, nullptr};
  Value counts = ScalarLike(model, 1);
  Ints dims(params.window.rank, 1);
  for (const WindowAxis& axis : AxesOf(params.window)) {
    std::vector<int64_t> along(axis.output);
    for (int64_t i = 0; i < axis.output; ++i) along[i] = kernel.CountAlong(axis, i);
    dims[0] = axis.output;
    const Value factors = model.builder->AddConstant({DType::kInt64, dims}, along.data());
    counts = counts * Convert(factors, model.type);
    dims.pop_back();
  }
  return OptimizationBarrier(counts);
}

Value PositionsOfMaxima(const Value& images, const Value& positions, const Window& w) {
  const Values identities = {LowestLike(images), HighestLike(positions)};
  const Value found = ReduceWindows(
      {FitToWindows(images, w, identities[0]), FitToWindows(positions, w, identities[1])},
      identities, WithoutPadding(w),
      [](const Values& pairs) { return MergeIndexedValues(pairs, true); })[1];
  return Select(Equal(found, identities[1]), -1, found);
}

// The gradient of average pooling. Divides each window's gradient by its count, dilates the result
// by the strides, and sums over the windows that cover each input element.
Value SpreadAverages(const Value& upstream, const PoolParams& params) {
  const Window& w = params.window;
  Ints dims = {w.batch, w.in_channels};
  Ints begin = {0, 0};
  for (const WindowAxis& axis : AxesOf(w)) {
    dims.push_back(axis.input + axis.extent() - 1);
    begin.push_back(axis.extent() - 1 - axis.before);
  }
  SlidingWindow window = WithoutPadding(w);
  const Value shares = Place(upstream / Counts(upstream, params), dims, begin, 0, window.strides);
  window.strides.assign(dims.size(), 1);
  return ReduceWindows(shares, 0, window, Plus);
}

Value ScatterToMaxima(const LoweringContext& context) {
  const Value upstream = Reshape(Widen(context.input(0)), {1, context.input(0).size(), 1});
  const Value zeros = BroadcastTo(ScalarLike(upstream, 0), {1, context.output().size(), 1});
  return ScatterRows(zeros, Flatten(context.input(1)), upstream, Plus);
}

}  // namespace

Value LowerPooling(const LoweringContext& context, const PoolParams& params) {
  if (params.kernel == PoolKernel::kMaxGradient) return ScatterToMaxima(context);
  const Window& w = params.window;
  const bool is_last = w.channels_last != 0;
  const Value& stored = context.input(0);
  const Value x = ChannelsFirst(Widen(stored), is_last);
  switch (params.kernel) {
    case PoolKernel::kMax: {
      const Value padded = FitToWindows(x, w, LowestLike(x));
      return AsStored(ReduceWindows(padded, LowestLike(x), WithoutPadding(w), Larger), is_last);
    }
    case PoolKernel::kArgMax: {
      const Value flat = Iota(context.builder(), {DType::kInt64, {stored.size()}}, 0);
      const Value positions = ChannelsFirst(Reshape(flat, stored.dims), is_last);
      return AsStored(PositionsOfMaxima(x, positions, w), is_last);
    }
    case PoolKernel::kAverage: {
      const Value sums = ReduceWindows(FitToWindows(x, w, 0), 0, WithoutPadding(w), Plus);
      return AsStored(sums / Counts(sums, params), is_last);
    }
    default:
      return AsStored(SpreadAverages(x, params), is_last);
  }
}

}  // namespace tessera::internal::hlo
