#include "tessera/device/stablehlo/program.h"

#include <algorithm>

namespace tessera::internal::hlo {
namespace {

Value Zeros(Builder& builder, const TensorType& type) {
  return BroadcastTo(ToValue(builder, type.type, 0), type.dims);
}

// One element, as an int64[1]. `position` is an int64[1] too.
Value ElementAt(const Value& x, const Value& position) {
  const Value column = Reshape(Convert(x, DType::kInt64), {1, x.size(), 1});
  return Flatten(GatherRows(column, position));
}

}  // namespace

TensorType TypeOf(const TensorView& view) {
  return {view.dtype, {view.shape.dims().begin(), view.shape.dims().end()}};
}

Value ProgramBuilder::AddArgument(const TensorView& view) {
  const TensorType type = TypeOf(view);
  if (view.size() == 0) return Zeros(builder_, type);
  return Reshape(builder_.AddArgument({type.type, {view.size()}}), type.dims);
}

Value ProgramBuilder::AddConstant(const TensorView& view) {
  if (view.size() == 0) return Zeros(builder_, TypeOf(view));
  Value constant = builder_.AddConstant(TypeOf(view), view.data);
  constant.source.largest = LargestIndex(view.dtype, view.data, view.size());
  return constant;
}

Values ProgramBuilder::AddCall(const OpDef& op, const Params& params, Values inputs,
                               absl::Span<const TensorView* const> outputs) {
  LoweringContext context = {*this, op, params, std::move(inputs), outputs};
  const auto is_empty = [](const TensorView* output) { return output->size() == 0; };
  if (!std::ranges::all_of(outputs, is_empty) || !op.fault_message.empty()) op.lower(context);
  Values results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorType type = context.output(i);
    results.push_back(type.size() == 0
                          ? Zeros(builder_, type)
                          : Reshape(Convert(context.results[i], type.type), type.dims));
  }
  return results;
}

Program ProgramBuilder::Finish(const Values& results) {
  Values flat;
  for (const Value& result : results) {
    if (result.size() > 0) flat.push_back(Flatten(result));
  }
  std::optional<Excerpt> check;
  if (first_fault_ && !flat.empty()) check = builder_.CheapExcerpt(*first_fault_);
  if (first_fault_ && !check) flat.push_back(*first_fault_);
  return {builder_.Finish(flat), flat.size(), fallible_ops_, std::move(check), safe_limits_};
}

void ProgramBuilder::AddFault(const OpDef& op, const Value& is_bad, const Value& value,
                              const Term& bound) {
  const int64_t count = is_bad.size();
  const Value positions = Iota(builder_, {DType::kInt64, {count}}, 0);
  const Value first = Reduce(Select(Flatten(is_bad), positions, count), count, {0}, Smaller);
  const Value bounds = ToValue(builder_, DType::kInt64, bound);
  const Value number = ScalarLike(first, fallible_ops_.size());
  const Value fault =
      Concat({Select(first < count, number, -1), ElementAt(BroadcastTo(value, is_bad.dims), first),
              ElementAt(BroadcastTo(bounds, is_bad.dims), first)},
             0);
  fallible_ops_.push_back(&op);
  std::optional<Value>& earlier = first_fault_;
  earlier = earlier ? Select(SliceAxis(*earlier, 0, 0, 1) >= 0, *earlier, fault) : fault;
}

TensorType LoweringContext::output(size_t i) const { return TypeOf(*outputs[i]); }

void LoweringContext::ReportFault(const Value& is_bad, const Value& value,
                                  const Term& bound) const {
  if (is_bad.size() == 0) return;
  program.AddFault(op, is_bad, value, bound);
  program.safe_limits_.reset();
}

void LoweringContext::ReportBadIndex(const Value& is_bad, const Value& indices,
                                     int64_t bound) const {
  const IndexSource& source = indices.source;
  if (is_bad.size() == 0 || (source.largest && *source.largest < bound)) return;
  if (!source.argument) return ReportFault(is_bad, indices, bound);
  program.AddFault(op, is_bad, indices, bound);
  if (program.safe_limits_) program.safe_limits_->push_back({*source.argument, bound});
}

}  // namespace tessera::internal::hlo
