#include "tessera/graph/executable/segments.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "tessera/base/status.h"
#include "tessera/graph/executable/executable.h"
#include "tessera/graph/interpreter.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {
namespace {

struct Segment {
  std::shared_ptr<const Graph> graph;  // It has no states.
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

// No input is pending.
std::shared_ptr<Failure> RunSegment(const Segment& segment, Device& device,
                                    absl::Span<const Tensor> inputs, std::vector<Tensor>& results) {
  if (std::shared_ptr<Failure> failure = FirstFailure(Pointers(inputs))) return failure;
  // This may be the thread of a collective's peer, with a tape or a scope of its own.
  const absl::Cleanup resume = [outer = this_thread] { this_thread = outer; };
  this_thread = {};
  const absl::StatusOr<bool> ran = segment.executable->Run(inputs, {}, results);
  if (!ran.ok()) return NewFailure(&device, At("Function on " + device.title(), ran.status()));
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
    // Whoever has waited for an output may look at the slice's memory next.
    inputs.clear();
    results.clear();
    for (const Tensor& output : outputs) Resolve(output, failure);
  };
  if (!waits) return finish();
  WhenResolved(inputs, [finish = std::move(finish), &device]() mutable {
    // On a CPU it would hold up the thread that has resolved its inputs.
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

// A compiled graph cannot wait for a constant that is pending.
bool CanJoinSegment(const Graph& graph, const Node& node) {
  const auto is_ready = [&](ValueId id) {
    const Value& value = graph.values[id];
    return !value.is_constant() || IsIssued(value.constant);
  };
  return node.is_local() && std::ranges::all_of(node.inputs, is_ready);
}

// One node for the nodes [first, end). `last_reads` has the last node that reads each value.
Node Outline(const Graph& whole, size_t first, size_t end, const std::vector<size_t>& last_reads) {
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
      // A failure needs an output to travel with, even if nothing reads that.
      if (last_reads[id] >= end || (may_fail && part.outputs.empty())) {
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

Graph CompileSegments(Graph graph) {
  std::vector<size_t> last_reads(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) last_reads[id] = i;
  }
  for (const ValueId id : graph.ValuesThatLeave()) last_reads[id] = graph.nodes.size();

  std::vector<Node> nodes;
  for (size_t first = 0; first < graph.nodes.size();) {
    const auto continues = [&](const Node& node) {
      return CanJoinSegment(graph, node) &&
             &graph.DeviceOf(node) == &graph.DeviceOf(graph.nodes[first]);
    };
    size_t end = first;
    size_t kernels = 0;
    for (; end < graph.nodes.size() && continues(graph.nodes[end]); ++end) {
      if (!graph.nodes[end].is_view()) ++kernels;
    }
    if (kernels > 1) {
      nodes.push_back(Outline(graph, first, end, last_reads));
      first = end;
    } else {
      nodes.push_back(graph.nodes[first++]);
    }
  }
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace tessera::internal
