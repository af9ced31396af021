#include "tessera/ops/rows/lowering.h"

#include "tessera/ops/support/elements.h"

namespace tessera::internal::hlo {
namespace {

Value RowSums(const Value& x) { return Sum(x, {x.rank() - 1}); }

struct ShiftedRows {
  explicit ShiftedRows(const Value& logits)
      : shifted(Widen(logits) - RowMaxima(Widen(logits))), exponentials(Exp(shifted)) {}

  // Returns the sum of the exponentials minus 1. The maximum's term, which is exactly 1, is left
  // out of the sum, because adding and then subtracting it would round away the small terms.
  Value Rest() const {
    const Value is_maximum = Equal(shifted, 0);
    const Value other_maxima = RowSums(Convert(is_maximum, shifted.type)) - 1;
    return RowSums(Select(is_maximum, 0, exponentials)) + other_maxima;
  }

  Value shifted;
  Value exponentials;
};

// For each row, a power of two that keeps the squares of its differences within range.
Value RescaleOf(const Value& x, const Value& first, double epsilon) {
  const bool is_double = x.type.bits == 64;
  const Value spread = RowMaxima(Abs(x - first));
  Value factor = ScalarLike(spread, 1);
  if (epsilon < (is_double ? 0x1p-900 : 0x1p-100)) {
    // A row of large numbers that are all equal would overflow.
    const Value is_tiny = Larger(spread, Abs(first) * 0x1p-24) < (is_double ? 0x1p-300 : 0x1p-30);
    factor = Select(is_tiny, is_double ? 0x1p700 : 0x1p80, factor);
  }
  return Select(spread > (is_double ? 0x1p400 : 0x1p50), is_double ? 0x1p-600 : 0x1p-80, factor);
}

}  // namespace

Value RowMaxima(const Value& x) {
  const Merge maximum = [](const Value& a, const Value& b) {
    return Binary("stablehlo.maximum", a, b);
  };
  return Reduce(x, LowestLike(x), {x.rank() - 1}, maximum);
}

Value LowerSoftmax(const Value& logits) {
  const ShiftedRows rows(logits);
  return rows.exponentials / RowSums(rows.exponentials);
}

Value LowerLogSoftmax(const Value& logits) {
  const ShiftedRows rows(logits);
  return rows.shifted - Log1p(rows.Rest());
}

Values LowerCrossEntropy(const LoweringContext& context, bool ignores_label) {
  const Ints& dims = context.input(0).dims;
  const Value labels = Reshape(Convert(context.input(1), DType::kInt64), {dims[0], 1});
  const Value is_ignored = Equal(labels, kIgnoredLabel) & ignores_label;
  context.ReportBadIndex(((labels < 0) | (labels >= dims[1])) & !is_ignored, labels, dims[1]);

  const ShiftedRows rows(context.input(0));
  const Value rest = rows.Rest();
  const Value is_label = Equal(Iota(context.builder(), {DType::kInt64, dims}, 1), labels);
  const Value loss = Log1p(rest) - RowSums(Select(is_label, rows.shifted, 0));
  const Value sum = rest + 1;
  const Value softmax = rows.exponentials / sum;
  const Value at_label = Select(Equal(rows.shifted, 0), -rest / sum, softmax - 1);
  return {Select(is_ignored, 0, loss), Select(is_ignored, 0, Select(is_label, at_label, softmax))};
}

Value LowerLayerNorm(const LoweringContext& context, double epsilon) {
  const Value x = Widen(context.input(0));
  const int64_t length = x.dims.back();
  // Subtracting the first element preserves precision for a row that is far from 0. It is picked
  // by a sum, because XLA fuses that with the other reductions, and gives a slice its own kernel.
  const Value columns = Iota(context.builder(), {DType::kInt64, x.dims}, x.rank() - 1);
  const Value first = RowSums(Select(Equal(columns, 0), x, 0));
  const Value rescale = RescaleOf(x, first, epsilon);
  const Value shifted = x * rescale - first * rescale;
  const Value centred = shifted - RowSums(shifted) / length;
  const Value variance = RowSums(centred * centred) / length;
  const Value factor = Unary("stablehlo.rsqrt", variance + epsilon * rescale * rescale);
  return centred * factor * Widen(context.input(1)) + Widen(context.input(2));
}

}  // namespace tessera::internal::hlo
