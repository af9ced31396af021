#include "tessera/graph/executable/segments.h"

#include <algorithm>
#include <list>
#include <set>

#include "tessera/base/status.h"
#include "tessera/graph/executable/executable.h"
#include "tessera/graph/interpreter.h"
#include "tessera/graph/passes/passes.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {
namespace {

struct Segment {
  std::shared_ptr<const Graph> graph;  // Has no states.
  std::shared_ptr<Executable> executable;
};

struct SegmentParams final : Params {
  explicit SegmentParams(Segment own) : segment(std::move(own)) {}

  std::shared_ptr<const Params> Clone() const override {
    return std::make_shared<SegmentParams>(segment);
  }
  int64_t OutputCount(const OpDef&) const override { return std::ssize(segment.graph->outputs); }
  std::string ToString(const OpDef&) const override {
    return absl::StrCat(segment.graph->nodes.size(), " ops");
  }

  Segment segment;
};

const Segment& SegmentOf(const Params& params) {
  return static_cast<const SegmentParams&>(params).segment;
}

// Runs the segment compiled, or interprets it if the executable declines. No input may be pending.
std::shared_ptr<Failure> RunSegment(const Segment& segment, Device& device,
                                    absl::Span<const Tensor> inputs, std::vector<Tensor>& results) {
  if (std::shared_ptr<Failure> failure = FirstFailure(Pointers(inputs))) return failure;
  // This may run on the thread of a collective's peer, whose tape or device scope must not apply.
  const ScopedThreadState isolated;
  const absl::StatusOr<bool> ran = segment.executable->Run(inputs, {}, results);
  if (!ran.ok()) return NewRunFailure(device, ran.status());
  if (*ran) return nullptr;
  Interpretation run = Interpret(*segment.graph, inputs, {});
  results = std::move(run.outputs);
  return run.failure;
}

void StartSegment(Device& device, Inputs given, const Params& params, Outputs& outputs) {
  if (!IsPending(outputs[0])) return;
  std::vector<Tensor> inputs;
  for (const Tensor* input : given) inputs.push_back(*input);
  const bool waits = std::ranges::any_of(inputs, IsPending);
  auto finish = [segment = SegmentOf(params), &device, inputs, outputs]() mutable {
    std::vector<Tensor> results;
    const std::shared_ptr<Failure> failure = RunSegment(segment, device, inputs, results);
    for (size_t i = 0; i < results.size() && failure == nullptr; ++i)
      ShareStorage(outputs[i], results[i]);
    // Release the tensors before resolving the outputs: a thread that waits for an output may
    // inspect the slice's memory use as soon as it wakes.
    inputs.clear();
    results.clear();
    for (const Tensor& output : outputs) Resolve(output, failure);
  };
  if (!waits) return finish();
  WhenResolved(inputs, [finish = std::move(finish), &device]() mutable {
    // On a CPU the segment runs synchronously, which would block the thread that resolved its
    // inputs, so it is posted to the runtime's deferred work.
    device.properties().synchronous ? device.runtime().deferred.Post(std::move(finish)) : finish();
  });
}

absl::Status InferSegment(ShapeContext& c) {
  const Graph& graph = *SegmentOf(StateOf(c).params).graph;
  for (const ValueId id : graph.outputs) {
    TESSERA_RETURN_IF_ERROR(c.AddOutput(graph.values[id].dtype, graph.values[id].shape));
  }
  return absl::OkStatus();
}

constexpr OpTraits kSegmentTraits = {.execution = Execution::kAsynchronous, .start = StartSegment};
constexpr OpDef kSegment = {.name = "Function",
                            .min_inputs = 0,
                            .max_inputs = OpDef::kAnyCount,
                            .outputs_attr = "count",
                            .dtypes = kEveryType,
                            .infer = InferSegment,
                            .traits = &kSegmentTraits};

bool HasReadyConstants(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](ValueId id) {
    const Value& value = graph.values[id];
    return !value.is_constant() || IsIssued(value.constant);
  });
}

// The nodes that a node may have to wait for, directly or not: collectives, and ops on pending
// constants. Each is identified by its first output.
using AsyncDependencies = std::set<ValueId>;

// A segment starts only once all its inputs are ready, so only nodes with the same dependencies may
// share one. Otherwise a node could be delayed, and with it a collective that a peer needs first.
// This function moves nodes with equal dependencies next to each other, and returns the
// dependencies of each node in the new order.
std::vector<AsyncDependencies> SortByAsyncDependencies(Graph& graph) {
  std::vector<AsyncDependencies> of_value(graph.values.size());
  std::list<std::pair<AsyncDependencies, Node>> entries;
  for (Node& node : graph.nodes) {
    AsyncDependencies awaited;
    for (const ValueId id : node.inputs) awaited.insert(of_value[id].begin(), of_value[id].end());
    if (MayWait(graph, node)) awaited.insert(node.outputs[0]);
    for (const ValueId id : node.outputs) of_value[id] = awaited;
    // Scalars, such as an optimizer's count of steps, also move ahead of collectives, to where they
    // need no launch of their own. Other work stays behind one, and overlaps with it.
    const bool is_scalar = graph.GivesOnlyScalars(node);
    const auto stays_ahead = [&](const std::pair<AsyncDependencies, Node>& other) {
      return std::ranges::includes(awaited, other.first) ||
             (!is_scalar && !CanJoinSegment(graph, other.second));
    };
    const auto place = CanJoinSegment(graph, node)
                           ? std::find_if(entries.rbegin(), entries.rend(), stays_ahead).base()
                           : entries.end();
    entries.emplace(place, std::move(awaited), std::move(node));
  }
  std::vector<AsyncDependencies> sorted;
  graph.nodes.clear();
  for (auto& [awaited, node] : entries) {
    sorted.push_back(std::move(awaited));
    graph.nodes.push_back(std::move(node));
  }
  return sorted;
}

// Compiles the nodes [first, end) into one segment node.
Node Outline(const Graph& whole, size_t first, size_t end, const std::vector<int>& last_uses) {
  Node outlined = {&kSegment};
  Graph part;
  absl::flat_hash_map<ValueId, ValueId> inner_ids;
  for (Node node : absl::MakeSpan(whole.nodes).subspan(first, end - first)) {
    const bool may_fail = whole.MayFail(node);
    for (ValueId& id : node.inputs) {
      const auto [entry, is_new] = inner_ids.try_emplace(id);
      if (is_new) entry->second = part.AddValue(whole.values[id]);
      if (is_new && !whole.values[id].is_constant()) {
        outlined.inputs.push_back(id);
        part.inputs.push_back(entry->second);
      }
      id = entry->second;
    }
    for (ValueId& id : node.outputs) {
      const ValueId inner = inner_ids[id] = part.AddValue(whole.values[id]);
      // A failure is reported through an output, so a segment that may fail needs one even if
      // nothing reads it.
      if (last_uses[id] >= static_cast<int>(end) || (may_fail && part.outputs.empty())) {
        outlined.outputs.push_back(id);
        part.outputs.push_back(inner);
      }
      id = inner;
    }
    part.nodes.push_back(std::move(node));
  }
  const std::shared_ptr<const Graph> kept = KeepInCache(std::move(part));
  outlined.params = std::make_shared<SegmentParams>(Segment{kept, Compile(kept)});
  return outlined;
}

}  // namespace

bool MayWait(const Graph& graph, const Node& node) {
  return TraitsOf(*node.op).execution == Execution::kAsynchronous ||
         !HasReadyConstants(graph, node);
}

bool CanJoinSegment(const Graph& graph, const Node& node) {
  return node.is_local() && HasReadyConstants(graph, node);
}

Graph CompileSegments(Graph graph) {
  graph = BypassViews(std::move(graph));
  const std::vector<AsyncDependencies> awaited = SortByAsyncDependencies(graph);
  const std::vector<int> last_uses = graph.LastUses();

  std::vector<Node> nodes;
  for (size_t first = 0; first < graph.nodes.size();) {
    const auto continues = [&](size_t i) {
      return CanJoinSegment(graph, graph.nodes[i]) && awaited[i] == awaited[first] &&
             &graph.DeviceOf(graph.nodes[i]) == &graph.DeviceOf(graph.nodes[first]);
    };
    size_t end = first;
    size_t kernels = 0;
    for (; end < graph.nodes.size() && continues(end); ++end) {
      if (!graph.nodes[end].is_view()) ++kernels;
    }
    if (kernels > 1) {
      nodes.push_back(Outline(graph, first, end, last_uses));
      first = end;
    } else {
      nodes.push_back(graph.nodes[first++]);
    }
  }
  graph.nodes = std::move(nodes);
  return RemoveUnusedValues(std::move(graph));
}

}  // namespace tessera::internal
