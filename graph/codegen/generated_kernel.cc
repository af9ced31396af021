#include "tessera/graph/codegen/generated_kernel.h"

#include <cstring>

#include "tessera/base/status.h"
#include "tessera/graph/codegen/cuda/loader.h"

namespace tessera::internal {
namespace {

struct GeneratedParams final : Params {
  explicit GeneratedParams(GeneratedKernel generated) : kernel(std::move(generated)) {}

  std::shared_ptr<const Params> Clone() const override {
    return std::make_shared<GeneratedParams>(kernel);
  }
  std::string ToString(const OpDef&) const override { return kernel.ops; }
  const void* FieldsOfType(const std::type_info& type) const override {
    return type == typeid(GeneratedKernel) ? &kernel : nullptr;
  }

  GeneratedKernel kernel;
};

absl::Status RunGenerated(const KernelContext& context) {
  const GeneratedKernel& kernel = *context.params->As<GeneratedKernel>();
  return LaunchGenerated(kernel, context, kernel.starts_early);
}

// The kernel writes only the updated part of each output. If the memory plan did not put an output
// in its input's storage, the input is copied there first.
absl::Status RunGeneratedUpdate(const KernelContext& context) {
  const GeneratedKernel& kernel = *context.params->As<GeneratedKernel>();
  bool starts_early = kernel.starts_early;
  for (size_t i = 0; i < context.outputs.size(); ++i) {
    if (context.output(i).data == context.input(i).data) continue;
    TESSERA_RETURN_IF_ERROR(QueueCopy(context.input(i), context.output(i), context));
    starts_early = false;
  }
  return LaunchGenerated(kernel, context, starts_early);
}

// These ops appear only in compiled graphs, so they need no shape rule. kGeneratedOps is indexed by
// Overwrites.
constexpr OpTraits kGeneratedTraits = {.takes_host_scalars = true};
constexpr OpTraits kGeneratedUpdateTraits = {
    .takes_host_scalars = true, .updates_inputs = true, .skips_after_fault = true};
constexpr OpDef kGeneratedOps[] = {
    {.name = "Fused", .cuda = {RunGenerated}, .traits = &kGeneratedTraits},
    {.name = "Fused", .cuda = {RunGenerated}, .works_in_place = true, .traits = &kGeneratedTraits},
    {.name = "Fused", .cuda = {RunGeneratedUpdate}, .traits = &kGeneratedUpdateTraits}};

}  // namespace

Node NewGeneratedNode(GeneratedKernel kernel, Overwrites overwrites, ValueIds inputs,
                      ValueIds outputs) {
  Node node = {&kGeneratedOps[static_cast<int>(overwrites)], nullptr, std::move(inputs),
               std::move(outputs)};
  SetGeneratedKernel(node, std::move(kernel));
  return node;
}

const GeneratedKernel* GeneratedKernelOf(const Node& node) {
  return node.params->As<GeneratedKernel>();
}

void SetGeneratedKernel(Node& node, GeneratedKernel kernel) {
  node.params = std::make_shared<GeneratedParams>(std::move(kernel));
}

absl::InlinedVector<uint64_t, 32> SlotsFor(const GeneratedKernel& kernel,
                                           const KernelContext& context) {
  absl::InlinedVector<uint64_t, 32> slots;
  for (const Views views : {context.outputs, context.inputs}) {
    for (const TensorView* view : views) {
      uint64_t& slot = slots.emplace_back(reinterpret_cast<uintptr_t>(view->data));
      if (view->is_host_scalar) std::memcpy(&slot, view->data, view->bytes());
    }
  }
  slots.push_back(reinterpret_cast<uintptr_t>(StateOf(context.fault).record));
  slots.insert(slots.end(), kernel.sizes.begin(), kernel.sizes.end());
  return slots;
}

}  // namespace tessera::internal
