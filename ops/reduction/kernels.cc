#include "tessera/ops/reduction/kernels.h"

#include <algorithm>

namespace tessera::internal {
namespace {

// Neighbouring axes that are all reduced or all kept.
struct Run {
  int64_t size;
  bool reduced;
};
using Runs = absl::InlinedVector<Run, Shape::kMaxRank>;

Runs RunsOf(const Shape& shape, unsigned axes) {
  Runs runs;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = (axes >> axis) & 1;
    if (shape[axis] == 1) continue;
    if (runs.empty() || runs.back().reduced != reduced) runs.push_back({1, reduced});
    runs.back().size *= shape[axis];
  }
  return runs;
}

// Plans a pass over the longest reduced run, which leaves the least data for later passes.
ReducePass NextPass(Runs& runs, PiecePolicy policy) {
  const auto longest = std::ranges::max_element(
      runs, {}, [](const Run& run) { return run.reduced ? run.size : -1; });
  ReducePass pass = {.length = longest->size};
  for (auto run = runs.begin(); run != runs.end(); ++run) {
    if (run != longest) (run < longest ? pass.outer : pass.inner) *= run->size;
  }
  pass.piece = std::max<int64_t>(1, std::min(pass.length, policy(pass)));
  pass.splits = std::max<int64_t>(1, (pass.length + pass.piece - 1) / pass.piece);
  *longest = {pass.splits, pass.splits > 1};
  return pass;
}

size_t PartialBytes(Reduction reduction, DType dtype) {
  size_t bytes = 0;
  const ReducePlan later_pass = {.passes = {ReducePass()}};
  ForEachPass(reduction, dtype, later_pass,
              [&](auto /*reducer*/, auto partial, const ReducePass&) { bytes = sizeof(partial); });
  return bytes;
}

}  // namespace

ReducePlan PlanReduce(ReduceRule rule, const KernelContext& context, PiecePolicy policy) {
  const Reduction reduction = rule.reduction;
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  Runs runs = RunsOf(input.shape, rule.axes);
  if (input.size() == 0 || input.size() == output.size()) {
    runs = {{input.size() / output.size(), true}, {output.size(), false}};
  }
  const bool floating = kFloatingTypes.contains(input.dtype);
  ReducePlan plan;
  for (const void* from = input.data;;) {
    ReducePass& pass = plan.passes.emplace_back(NextPass(runs, policy));
    pass.from = from;
    pass.is_first = plan.passes.size() == 1;
    pass.is_last = std::ranges::none_of(runs, &Run::reduced);
    if (pass.is_last) break;
    if (context.scratch != nullptr)
      pass.to = static_cast<char*>(context.scratch) + plan.scratch_bytes;
    from = pass.to;
    const size_t partials = pass.outer * pass.splits * pass.inner;
    plan.scratch_bytes += (partials * PartialBytes(reduction, input.dtype) + 255) / 256 * 256;
  }
  ReducePass& last = plan.passes.back();
  last.to = output.data;
  last.dtype = output.dtype;
  last.element_bytes = SizeOf(output.dtype);
  // The mean of nothing is NaN, or 0 for integers.
  if (reduction == Reduction::kMean && (floating || input.size() > 0)) {
    last.divisor = input.size() / output.size();
  }
  return plan;
}

}  // namespace tessera::internal
