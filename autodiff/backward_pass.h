// One walk from a tape's target back to its sources. The walk is iterative, so a long tape cannot
// overflow the stack.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tessera/runtime/execution/op_traits.h"

namespace tessera::internal {

// A tape numbers the tensors that it tracks from 0 up.
inline constexpr int kUntracked = -1;

struct RecordedOp {
  absl::Span<const int> input_ids() const { return absl::MakeConstSpan(ids).first(inputs.size()); }
  absl::Span<const int> output_ids() const { return absl::MakeConstSpan(ids).last(outputs.size()); }
  // True for a collective. Its results also depend on other members' inputs, and those members wait
  // for this member's gradient.
  bool has_peers() const { return TraitsOf(*op).has_side_effects; }

  const OpDef* op;
  std::shared_ptr<const Params> params;
  Outputs inputs;
  Outputs outputs;
  absl::InlinedVector<int, 4> ids;  // Of the inputs, then of the outputs.
};

class BackwardPass {
 public:
  // Takes a source's position and its gradient.
  using Ready = absl::FunctionRef<void(size_t, Tensor)>;

  BackwardPass(size_t id_count, const Tensor& target)
      : target_(target), sums_(id_count), needed_(id_count), kept_(id_count) {}

  // A variable has an id for each of its reads.
  void AddSource(absl::Span<const int> ids);
  void Seed(int id, Tensor upstream) { sums_[id] = std::move(upstream); }
  // With `consume`, each op is removed from `ops` as soon as its gradient has been computed.
  void Run(std::deque<RecordedOp>& ops, bool consume, Ready ready);

 private:
  bool Needs(int id) const { return id != kUntracked && needed_[id]; }
  void MarkNeeded(const std::deque<RecordedOp>& ops);
  // Pairs of the index of the first op that uses a source and that source's position, in ascending
  // order. A source's gradient is complete once the pass has visited that op.
  std::vector<std::pair<size_t, size_t>> FirstUsesOfSources(
      const std::deque<RecordedOp>& ops) const;
  Tensor TakeUpstream(const RecordedOp& op, int id);
  void Visit(const RecordedOp& op);

  const Tensor& target_;
  std::vector<absl::InlinedVector<int, 2>> sources_;  // The ids of each source.
  std::vector<Tensor> sums_;
  std::vector<bool> needed_;  // By id: the tensor depends on a source.
  std::vector<bool> kept_;    // By id: the tensor is a source.
};

}  // namespace tessera::internal
