// Instructions that move, reduce or index the elements of an array. Axes count from the start.
#pragma once

#include "tessera/device/stablehlo/arithmetic.h"

namespace tessera::internal::hlo {

// 0, 1, ..., count - 1.
Ints Sequence(int count);

Value Reshape(const Value& x, const Ints& dims);
inline Value Flatten(const Value& x) { return Reshape(x, {x.size()}); }
// Matches the axes from the end.
Value BroadcastTo(const Value& x, const Ints& dims);
Value Transpose(const Value& x, const Ints& permutation);
Value Reverse(const Value& x, const Ints& axes);
Value Concat(const Values& parts, int axis);
// Each element is its position along `axis`.
Value Iota(Builder& builder, const TensorType& type, int axis);

// `size` elements from `begin` on, `step` apart. Without steps they are adjacent.
Value Slice(const Value& x, const Ints& begin, const Ints& size, Ints step = {});
Value SliceAxis(const Value& x, int axis, int64_t begin, int64_t size);
// The reverse of a slice: an array of `dims` that holds `filler` around and between the elements of
// `x`. Those that fall outside it are dropped.
Value Place(const Value& x, const Ints& dims, const Ints& begin, const Term& filler,
            Ints step = {});

// It gets the accumulators and then as many elements, all scalars, and gives new accumulators.
using Reducer = absl::FunctionRef<Values(const Values&)>;
using Merge = Value (*)(const Value&, const Value&);
inline Value Plus(const Value& a, const Value& b) { return a + b; }
inline Value Times(const Value& a, const Value& b) { return a * b; }
inline Value Either(const Value& a, const Value& b) { return a | b; }

// The reduced axes stay, with a length of 1.
Values Reduce(const Values& xs, const Values& identities, const Ints& axes, Reducer reducer);
Value Reduce(const Value& x, const Term& identity, const Ints& axes, Merge merge);
inline Value Sum(const Value& x, const Ints& axes) { return Reduce(x, 0, axes, Plus); }

// One number for each axis of the operand.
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
// An attribute's value, with the two amounts for each axis.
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

// These two see a table as [outer, rows, inner], and what is taken from it or put into it as
// [outer, count, inner]. `numbers` is int64[count].

// A number that is out of range gives some row.
Value GatherRows(const Value& table, const Value& numbers);
// A number that is out of range is skipped. Updates of one row are merged in any order.
Value ScatterRows(const Value& table, const Value& numbers, const Value& updates, Merge merge);

// Gives the values after the last turn. `condition` gives a bool scalar.
Values While(const Values& initial, absl::FunctionRef<Value(const Values&)> condition,
             absl::FunctionRef<Values(const Values&)> body);

}  // namespace tessera::internal::hlo
