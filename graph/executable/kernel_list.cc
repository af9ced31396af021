#include "tessera/graph/executable/kernel_list.h"

#include "absl/strings/str_cat.h"
#include "tessera/base/status.h"
#include "tessera/runtime/execution/launch.h"

namespace tessera::internal {

namespace {

std::string ProfiledName(const KernelCall& call) {
  const std::string_view name = call.op.name;
  if (name != "Fused" && name != "PackedConv") return std::string(name);
  return absl::StrCat(name, "(", call.context.params->ToString(call.op), ")");
}

}  // namespace

char* RunMemory::AddressOf(const Graph& graph, Storage storage) const {
  switch (storage.kind) {
    case Storage::Kind::kNone:
      break;
    case Storage::Kind::kConstant:
      return ViewOf(graph.values[storage.index].constant).as<char>();
    case Storage::Kind::kInput:
      return inputs[storage.index];
    case Storage::Kind::kState:
      return states[storage.index];
    case Storage::Kind::kResult:
      return results[storage.index];
    case Storage::Kind::kArena:
      return arena + storage.index;
  }
  return nullptr;
}

RunMemory RunTensors::Addresses(char* arena) const {
  RunMemory memory = {arena};
  for (const Tensor& input : inputs) memory.inputs.push_back(ViewOf(input).as<char>());
  for (const Tensor* state : states) memory.states.push_back(ViewOf(*state).as<char>());
  for (const BufferRef& result : results) memory.results.push_back(result.address());
  return memory;
}

Tensor RunTensors::TensorFor(const Graph& graph, const MemoryPlan& plan, ValueId id) const {
  const Value& value = graph.values[id];
  Tensor tensor = NewTensor(value.device.get(), value.dtype, value.shape);
  const auto [kind, index] = plan.storage[id];
  if (kind == Storage::Kind::kResult) BindBuffer(tensor, results[index]);
  if (kind == Storage::Kind::kInput) ShareStorage(tensor, inputs[index]);
  if (kind == Storage::Kind::kState) ShareStorage(tensor, *states[index]);
  if (kind == Storage::Kind::kConstant) ShareStorage(tensor, graph.values[index].constant);
  return tensor;
}

KernelList::KernelList(const Graph& graph, const MemoryPlan& plan) : graph_(graph), plan_(plan) {
  views_.reserve(graph.values.size());
  for (const Value& value : graph.values) views_.push_back(value.view());
  for (const MemoryPlan::Step& step : plan.steps) {
    for (const ValueId id : graph.nodes[step.node].inputs) operands_.push_back(&views_[id]);
    for (const ValueId id : graph.nodes[step.node].outputs) operands_.push_back(&views_[id]);
  }
  Views rest = operands_;
  for (const MemoryPlan::Step& step : plan.steps) {
    const Node& node = graph.nodes[step.node];
    const Views inputs = rest.first(node.inputs.size());
    const Views outputs = rest.subspan(inputs.size(), node.outputs.size());
    rest.remove_prefix(inputs.size() + outputs.size());
    calls_.push_back({*node.op, NewKernelContext(inputs, outputs, *node.params)});
    calls_.back().context.scratch_bytes = step.scratch_bytes;
  }
}

absl::Status KernelList::Bind(Device& device, const RunMemory& memory) {
  for (size_t id = 0; id < views_.size(); ++id) {
    views_[id].data = memory.AddressOf(graph_, plan_.storage[id]);
  }
  for (size_t i = 0; i < plan_.steps.size(); ++i) {
    KernelCall& call = calls_[i];
    if (call.context.scratch_bytes > 0) {
      call.context.scratch = memory.arena + plan_.steps[i].scratch_offset;
    }
    if (const absl::Status status = Prepare(device, call); !status.ok()) {
      return At(call.op.name, status);
    }
  }
  return absl::OkStatus();
}

absl::Status KernelList::Launch(Device& device) {
  for (KernelCall& call : calls_) {
    const Span span(device.instruments(), Activity::kLaunch, device,
                    device.instruments().any() ? ProfiledName(call) : "");
    if (const absl::Status status = device.backend().Launch(call); !status.ok()) {
      return At(call.op.name, status);
    }
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
