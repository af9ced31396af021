#include "tessera/graph/executable/memory_plan.h"

#include <algorithm>
#include <map>

#include "tessera/runtime/execution/aliasing.h"
#include "tessera/runtime/execution/launch.h"

namespace tessera::internal {
namespace {

using Kind = Storage::Kind;

constexpr int kNever = -1;

// A best-fit allocator of offsets in an arena that grows as needed.
class ArenaLayout {
 public:
  size_t Allocate(size_t bytes) {
    const size_t size = AlignedSize(bytes);
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= size && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      peak_ = std::max(peak_, top_ + size);
      return std::exchange(top_, top_ + size);
    }
    const auto [offset, length] = *best;
    gaps_.erase(best);
    if (length > size) gaps_[offset + size] = length - size;
    return offset;
  }

  void Free(size_t offset, size_t bytes) {
    size_t end = offset + AlignedSize(bytes);
    if (const auto next = gaps_.find(end); next != gaps_.end()) {
      end += next->second;
      gaps_.erase(next);
    }
    if (auto previous = gaps_.lower_bound(offset); previous != gaps_.begin()) {
      --previous;
      if (previous->first + previous->second == offset) offset = gaps_.extract(previous).key();
    }
    if (end == top_) {
      top_ = offset;
    } else {
      gaps_[offset] = end - offset;
    }
  }

  size_t peak() const { return peak_; }

 private:
  std::map<size_t, size_t> gaps_;  // The free ranges below `top_`, as offset -> length.
  size_t top_ = 0;
  size_t peak_ = 0;
};

// Assigns storage to the values that own theirs. Each view then gets the storage of its owner.
class Planner {
 public:
  Planner(const Graph& graph, Device& device, PlanOptions options)
      : graph_(graph),
        device_(device),
        options_(options),
        end_(static_cast<int>(graph.nodes.size())),
        owners_(graph.StorageOwners()),
        last_use_(owners_.size(), kNever),
        new_value_of_(owners_.size()),
        is_output_(owners_.size()),
        holds_arena_(owners_.size()) {
    plan_.storage.resize(owners_.size());
  }

  MemoryPlan Run() && {
    FindLifetimes();
    PlaceExternalValues();
    for (int now = 0; now < end_; ++now) {
      if (!graph_.nodes[now].is_view()) PlaceNode(now);
    }
    for (size_t id = 0; id < owners_.size(); ++id) plan_.storage[id] = plan_.storage[owners_[id]];
    plan_.arena_bytes = arena_.peak();
    return std::move(plan_);
  }

 private:
  size_t BytesOf(ValueId id) const { return graph_.values[id].view().bytes(); }

  void FindLifetimes() {
    for (int now = 0; now < end_; ++now) {
      const Node& node = graph_.nodes[now];
      if (node.is_view()) continue;
      for (const ValueId id : node.inputs) last_use_[owners_[id]] = now;
      for (const ValueId id : node.outputs) last_use_[id] = now;
      if (graph_.MayFail(node)) last_fallible_ = now;
    }
    for (const ValueId id : graph_.outputs) is_output_[owners_[id]] = true;
    for (const ValueId id : graph_.LiveOutValues()) last_use_[owners_[id]] = end_;
    for (size_t i = 0; i < graph_.states.size(); ++i) {
      if (graph_.states[i].is_written()) new_value_of_[owners_[graph_.states[i].after]] = i;
    }
  }

  void PlaceExternalValues() {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      if (graph_.values[id].is_constant()) plan_.storage[id] = {Kind::kConstant, id};
    }
    for (size_t i = 0; i < graph_.states.size(); ++i) {
      plan_.storage[graph_.states[i].before] = {Kind::kState, i};
    }
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      plan_.storage[graph_.inputs[i]] = {Kind::kInput, i};
    }
  }

  void PlaceInArena(ValueId id) {
    plan_.storage[id] = {Kind::kArena, arena_.Allocate(BytesOf(id))};
    holds_arena_[id] = true;
  }

  // The owner of an input that the node's `index`th output may be written over.
  template <typename Predicate>
  std::optional<ValueId> ReusableInput(const Node& node, size_t index,
                                       const Predicate& is_expendable) const {
    const Value& output = graph_.values[node.outputs[index]];
    const auto owner = [&](size_t i) { return owners_[node.inputs[i]]; };
    const std::optional<size_t> input = FindReusableInput(
        *node.op, ValueViews(graph_, node.inputs), index, output.dtype, output.shape,
        [&](size_t i) { return is_expendable(owner(i)); },
        [&](size_t i, size_t j) { return owner(i) == owner(j); });
    return input ? std::optional(owner(*input)) : std::nullopt;
  }

  // Whether output `index` of node `now` may be written over the state's old value. No later node
  // may read the old value, and a failed run must leave it intact.
  bool MayOverwrite(const State& state, int now, size_t index) const {
    const Node& node = graph_.nodes[now];
    if (now <= last_fallible_ || last_use_[state.before] > now) return false;
    const bool reuses =
        ReusableInput(node, index, [&](ValueId id) { return id == state.before; }).has_value();
    if (options_.fails_late) return reuses && TraitsOf(*node.op).skips_after_fault;
    return reuses || last_use_[state.before] < now;
  }

  void PlaceOutput(int now, size_t index) {
    const Node& node = graph_.nodes[now];
    const ValueId id = node.outputs[index];
    if (BytesOf(id) == 0) return;
    std::optional<size_t> state = new_value_of_[id];
    if (state && !MayOverwrite(graph_.states[*state], now, index)) state.reset();

    if (options_.keeps_states_in_place && state) {
      plan_.storage[id] = {Kind::kState, *state};
      return;
    }
    if (options_.keeps_states_in_place ? is_output_[id] : last_use_[id] == end_) {
      plan_.storage[id] = {Kind::kResult, plan_.results.size()};
      plan_.results.push_back({BytesOf(id), state});
      return;
    }
    const std::optional<ValueId> reused = ReusableInput(
        node, index, [&](ValueId input) { return holds_arena_[input] && last_use_[input] == now; });
    if (!reused) return PlaceInArena(id);
    plan_.storage[id] = plan_.storage[*reused];
    holds_arena_[*reused] = false;
    holds_arena_[id] = true;
  }

  void PlaceNode(int now) {
    const Node& node = graph_.nodes[now];
    for (size_t index = 0; index < node.outputs.size(); ++index) PlaceOutput(now, index);

    const ValueViews inputs(graph_, node.inputs);
    const ValueViews outputs(graph_, node.outputs);
    if (NeedsKernel(*node.op, outputs)) {
      MemoryPlan::Step& step = plan_.steps.emplace_back();
      step.node = now;
      step.scratch_bytes =
          ScratchBytes(*node.op, device_, NewKernelContext(inputs, outputs, *node.params));
      if (step.scratch_bytes > 0) {
        step.scratch_offset = arena_.Allocate(step.scratch_bytes);
        arena_.Free(step.scratch_offset, step.scratch_bytes);
      }
    }
    for (const ValueId id : node.inputs) FreeIfLastUse(owners_[id], now);
    for (const ValueId id : node.outputs) FreeIfLastUse(id, now);
  }

  void FreeIfLastUse(ValueId id, int now) {
    if (!holds_arena_[id] || last_use_[id] != now) return;
    holds_arena_[id] = false;
    arena_.Free(plan_.storage[id].index, BytesOf(id));
  }

  const Graph& graph_;
  Device& device_;
  const PlanOptions options_;
  const int end_;
  const std::vector<ValueId> owners_;
  std::vector<int> last_use_;  // `end_` if the value leaves the graph.
  // The state that the value is assigned to, if any.
  std::vector<std::optional<size_t>> new_value_of_;
  std::vector<bool> is_output_;
  std::vector<bool> holds_arena_;
  int last_fallible_ = kNever;
  ArenaLayout arena_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan PlanMemory(const Graph& graph, Device& device, PlanOptions options) {
  return Planner(graph, device, options).Run();
}

}  // namespace tessera::internal
