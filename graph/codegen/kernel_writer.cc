#include "tessera/graph/codegen/kernel_writer.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tessera/graph/codegen/index.h"

namespace tessera::internal {
namespace {

// The names of the group's ops other than views, without duplicates, in graph order.
std::vector<std::string_view> OpNamesOf(const FusionGroup& group) {
  std::vector<const Node*> nodes = group.updates;
  for (const FusionGroup* part : {&group, group.prologue.get()}) {
    if (part == nullptr) continue;
    for (const auto& [id, node] : part->computed) nodes.push_back(node);
  }
  std::ranges::sort(nodes);
  std::vector<std::string_view> names;
  for (const Node* node : nodes) {
    const std::string_view name = node->op->name;
    if (!node->is_view() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

}  // namespace

std::string KernelWriter::Input(ValueId id) {
  const auto index =
      std::find(inputs_.begin() + leading_inputs_, inputs_.end(), id) - inputs_.begin();
  if (index == std::ssize(inputs_)) inputs_.push_back(id);
  return absl::StrCat(value(id).view().is_host_scalar ? "arguments.Scalar<" : "arguments.At<const ",
                      TypeOf(id), ">(", std::ssize(outputs_) + index, ")");
}

std::string KernelWriter::Output(ValueId id) const {
  return absl::StrCat("arguments.At<", TypeOf(id), ">(",
                      std::ranges::find(outputs_, id) - outputs_.begin(), ")");
}

// Prefetches small read-only inputs such as biases, which large weights evict from the L2 cache
// between one run and the next.
std::string KernelWriter::Prefetches() const {
  constexpr size_t kLargest = size_t{64} << 10;
  std::string text;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorView view = value(inputs_[i]).view();
    if (!IsReadOnlyValue(inputs_[i]) || view.is_host_scalar || view.bytes() > kLargest) continue;
    absl::StrAppend(&text, "  Prefetch(arguments.At<const char>(", outputs_.size() + i, "), ",
                    SizeText(static_cast<int64_t>(view.bytes())), ");\n");
  }
  return text;
}

Node KernelWriter::Finish(const FusionGroup& group, const std::string& body, LaunchShape shape,
                          Overwrites overwrites) const {
  const std::vector<std::string_view> names = OpNamesOf(group);
  const size_t fault_slot = outputs_.size() + inputs_.size();
  std::string source = absl::Substitute(
      R"(constexpr int kFaultSlot = $0;
extern "C" __global__ void __launch_bounds__($1, $2)
    Fused_$3(const __grid_constant__ Arguments<kFaultSlot + 1 + kSizeCount> arguments$6) {
  LetNextKernelStart();
$4$5}
)",
      fault_slot, shape.threads, shape.blocks_on_sm, absl::StrJoin(names, "_"), Prefetches(), body,
      shape.tile ? ", const __grid_constant__ TensorMaps maps" : "");
  return NewGeneratedNode({std::move(source), absl::StrJoin(names, " "), shape.blocks,
                           shape.threads, static_cast<int>(shape.shared_bytes), shape.tile},
                          overwrites, inputs_, outputs_);
}

}  // namespace tessera::internal
