#include "tessera/autodiff/backward_pass.h"

#include <algorithm>

#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {
namespace {

void AddTo(Tensor& sum, Tensor term) {
  if (term.is_null()) return;
  if (sum.is_null()) {
    sum = std::move(term);
    return;
  }
  const OnDevice where_they_are(nullptr);
  sum = std::move(sum) + std::move(term);
}

Tensor Checked(const OpDef& op, const Tensor& input, Tensor gradient) {
  if (gradient.is_null() ||
      (gradient.shape() == input.shape() && gradient.dtype() == input.dtype())) {
    return gradient;
  }
  return Reject("Gradient", {&gradient},
                Invalid("the gradient of ", op.name, " does not match its input. Make it ",
                        DTypeName(input.dtype()), input.shape().ToString(), "."));
}

}  // namespace

void BackwardPass::AddSource(absl::Span<const int> ids) {
  for (const int id : ids) {
    needed_[id] = true;
    kept_[id] = true;
  }
  sources_.emplace_back(ids.begin(), ids.end());
}

void BackwardPass::Run(std::deque<RecordedOp>& ops, bool consume, Ready ready) {
  MarkNeeded(ops);
  std::vector<std::pair<size_t, size_t>> due = FirstUsesOfSources(ops);
  for (size_t i = ops.size();; --i) {
    for (; !due.empty() && due.back().first == i; due.pop_back()) {
      Tensor gradient;
      for (const int id : sources_[due.back().second]) AddTo(gradient, sums_[id]);
      ready(due.back().second, IsFailed(target_) ? target_ : gradient);
    }
    if (i == 0) return;
    Visit(ops[i - 1]);
    if (consume) ops.pop_back();
  }
}

void BackwardPass::MarkNeeded(const std::deque<RecordedOp>& ops) {
  const auto needs = [&](int id) { return Needs(id); };
  for (const RecordedOp& op : ops) {
    if (!op.has_peers() && std::ranges::none_of(op.input_ids(), needs)) continue;
    for (const int id : op.output_ids()) {
      if (id != kUntracked) needed_[id] = true;
    }
  }
}

std::vector<std::pair<size_t, size_t>> BackwardPass::FirstUsesOfSources(
    const std::deque<RecordedOp>& ops) const {
  std::vector<size_t> first_use(sums_.size(), ops.size());
  for (size_t i = ops.size(); i-- > 0;) {
    for (const int id : ops[i].input_ids()) {
      if (id != kUntracked) first_use[id] = i;
    }
  }
  std::vector<std::pair<size_t, size_t>> visits;
  for (const auto& ids : sources_) {
    size_t first = ops.size();
    for (const int id : ids) first = std::min(first, first_use[id]);
    visits.emplace_back(first, visits.size());
  }
  std::ranges::sort(visits);
  return visits;
}

Tensor BackwardPass::TakeUpstream(const RecordedOp& op, int id) {
  // Passing the failed target into a collective's gradient is how its peers learn of the failure.
  if (op.has_peers() && IsFailed(target_)) return target_;
  if (!Needs(id)) return {};
  return kept_[id] ? sums_[id] : std::move(sums_[id]);
}

void BackwardPass::Visit(const RecordedOp& op) {
  Outputs upstream;
  for (const int id : op.output_ids()) upstream.push_back(TakeUpstream(op, id));
  absl::InlinedVector<bool, 4> needed;
  for (const int id : op.input_ids()) needed.push_back(Needs(id));
  const bool flows =
      !std::ranges::all_of(upstream, &Tensor::is_null) && std::ranges::count(needed, true) > 0;
  if (!flows && !op.has_peers()) return;

  const OnDevice on_its_device(DeviceOf(op.outputs[0]));
  Gradients gradients = op.op->gradient(
      {op.inputs, op.outputs, upstream, needed, op.params->attrs(), op.params.get()});
  upstream.clear();
  for (size_t i = 0; i < std::min(gradients.size(), needed.size()); ++i) {
    if (needed[i]) AddTo(sums_[op.ids[i]], Checked(*op.op, op.inputs[i], std::move(gradients[i])));
  }
}

}  // namespace tessera::internal
