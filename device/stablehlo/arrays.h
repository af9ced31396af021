// Instructions that move, reduce or index the elements of an array. Axes count from the start.
#pragma once

#include "tessera/device/stablehlo/arithmetic.h"

namespace tessera::internal::hlo {

// 0, 1, ..., count - 1.
Ints Sequence(int count);

Value Reshape(const Value& x, const Ints& dims);
inline Value Flatten(const Value& x) { return Reshape(x, {x.size()}); }
// Broadcasts as NumPy does, aligning the axes from the last one.
Value BroadcastTo(const Value& x, const Ints& dims);
Value Transpose(const Value& x, const Ints& permutation);
Value Reverse(const Value& x, const Ints& axes);
Value Concat(const Values& parts, int axis);
// Each element is its position along `axis`.
Value Iota(Builder& builder, const TensorType& type, int axis);

// `size` elements from `begin` on, `step` apart. Without steps they are adjacent.
Value Slice(const Value& x, const Ints& begin, const Ints& size, Ints step = {});
Value SliceAxis(const Value& x, int axis, int64_t begin, int64_t size);
// The inverse of Slice: an array of `dims` with the elements of `x` from `begin` on, `step` apart,
// and `filler` everywhere else. Elements of `x` that fall outside the array are dropped.
Value Place(const Value& x, const Ints& dims, const Ints& begin, const Term& filler,
            Ints step = {});

// A reducer of n arrays receives n accumulators followed by n elements, all scalars, and returns
// the n new accumulators.
using Reducer = absl::FunctionRef<Values(const Values&)>;
using Merge = Value (*)(const Value&, const Value&);
inline Value Plus(const Value& a, const Value& b) { return a + b; }
inline Value Times(const Value& a, const Value& b) { return a * b; }
inline Value AnyOf(const Value& a, const Value& b) { return a | b; }

// The reduced axes stay, with a length of 1.
Values Reduce(const Values& xs, const Values& identities, const Ints& axes, Reducer reducer);
Value Reduce(const Value& x, const Term& identity, const Ints& axes, Merge merge);
inline Value Sum(const Value& x, const Ints& axes) { return Reduce(x, 0, axes, Plus); }

// Each field has one number for each axis of the operand. `taps` is the window's size before
// dilation.
struct SlidingWindow {
  Ints taps;
  Ints strides;
  Ints dilations;
  Ints padding_before;
  Ints padding_after;
};
Values ReduceWindows(const Values& xs, const Values& identities, const SlidingWindow& window,
                     Reducer reducer);
Value ReduceWindows(const Value& x, const Term& identity, const SlidingWindow& window, Merge merge);
// The text of a `padding` attribute, with a [before, after] pair for each axis.
std::string PaddingPairs(const Ints& before, const Ints& after);

// Multiplies matrices that have the same leading axes, or a stack of matrices by one matrix.
struct DotOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  bool allow_tf32 = false;
};
Value Dot(const Value& a, const Value& b, Type result, const DotOptions& options);
// The attribute that keeps a product or a convolution from dropping digits, unless TF32 is allowed.
std::string PrecisionAttribute(bool allow_tf32);

// GatherRows and ScatterRows take a table of shape [outer, rows, inner]. The gathered rows and the
// updates have the shape [outer, count, inner]. `numbers` holds row indices, as int64[count].

// An index that is out of range gives an unspecified row.
Value GatherRows(const Value& table, const Value& numbers);
// An index that is out of range is skipped. Updates of the same row are merged in any order.
Value ScatterRows(const Value& table, const Value& numbers, const Value& updates, Merge merge);

// Returns the values after the last iteration. `condition` returns a bool scalar.
Values While(const Values& initial, absl::FunctionRef<Value(const Values&)> condition,
             absl::FunctionRef<Values(const Values&)> body);

}  // namespace tessera::internal::hlo
