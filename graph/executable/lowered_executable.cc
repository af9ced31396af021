// A whole graph as one program of a plug-in, whose own compiler fuses it and plans its memory.
#include <algorithm>
#include <cstdio>
#include <mutex>

#include "tessera/base/status.h"
#include "tessera/device/stablehlo/program.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/executable/fusion.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/transfer.h"

namespace tessera::internal {
namespace {

// Constants up to this size are written into the program, where the compiler can use their values.
// Larger ones are arguments, so that the device does not hold the weights twice.
constexpr int64_t kMaxInlinedElements = 16;

class LoweredExecutable final : public Executable {
 public:
  LoweredExecutable(std::shared_ptr<const Graph> graph, Device& device)
      : graph_(std::move(graph)),
        device_(device),
        constants_(graph_->DeviceConstants()),
        owners_(graph_->StorageOwners()) {
    std::vector<bool> leaves(graph_->values.size());
    for (const ValueId id : graph_->LiveOutValues()) leaves[owners_[id]] = true;
    for (const Node& node : graph_->nodes) {
      for (const ValueId id : node.outputs) {
        if (leaves[id]) results_.push_back(id);
      }
    }
  }

  absl::StatusOr<bool> Run(absl::Span<const Tensor> inputs, absl::Span<Tensor* const> states,
                           std::vector<Tensor>& outputs) override {
    const auto is_issued = [](const Tensor* tensor) { return IsIssued(*tensor); };
    if (!device_.accepts_ops() || !std::ranges::all_of(inputs, IsIssued) ||
        !std::ranges::all_of(states, is_issued) || !std::ranges::all_of(constants_, is_issued)) {
      return false;
    }
    TESSERA_RETURN_IF_ERROR(CompileOnce());

    absl::flat_hash_map<ValueId, Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i) tensors[graph_->inputs[i]] = inputs[i];
    for (size_t i = 0; i < states.size(); ++i) tensors[graph_->states[i].before] = *states[i];
    const auto tensor_of = [&](ValueId id) -> const Tensor& {
      const Value& value = graph_->values[id];
      return value.is_constant() ? value.constant : tensors.at(id);
    };
    ViewList arguments;
    for (const ValueId id : arguments_) arguments.push_back(&ViewOf(tensor_of(id)));
    ViewList results;
    for (const ValueId id : results_) {
      const Value& value = graph_->values[id];
      TESSERA_ASSIGN_OR_RETURN(
          tensors[id], AllocateTensor(device_, value.dtype, value.shape, kGraphResultOwner));
      results.push_back(&ViewOf(tensors[id]));
    }

    FaultRecord fault = {};
    TESSERA_RETURN_IF_ERROR(device_.Perform(Activity::kLaunch, kGraphLaunchName, [&] {
      return program_->Run(arguments, results, fault);
    }));
    if (fault.failed != 0) return At(fault.op->name, TakeFault(fault));

    const auto view_of = [&](ValueId id) {
      const Tensor view = NewTensor(&device_, graph_->values[id].dtype, graph_->values[id].shape);
      ShareStorage(view, tensor_of(owners_[id]));
      return view;
    };
    for (const ValueId id : graph_->outputs) outputs.push_back(view_of(id));
    for (size_t i = 0; i < states.size(); ++i) {
      if (graph_->states[i].is_written()) *states[i] = view_of(graph_->states[i].after);
    }
    return true;
  }

 private:
  absl::Status CompileOnce() {
    const std::lock_guard lock(compiling_mutex_);
    if (program_ != nullptr) return absl::OkStatus();
    TESSERA_ASSIGN_OR_RETURN(const hlo::Program lowered, Lower());
    TESSERA_ASSIGN_OR_RETURN(const PassesSetting setting, ReadPassesSetting());
    if (setting == PassesSetting::kPrint) {
      std::fprintf(stderr, "After lowering:\n%s\n", lowered.text.c_str());
    }
    TESSERA_ASSIGN_OR_RETURN(program_, device_.backend().compiler()->Compile(lowered));
    return absl::OkStatus();
  }

  // Lowers a value that no node computes: an input, a state or a constant.
  absl::StatusOr<hlo::Value> LowerSource(ValueId id, hlo::ProgramBuilder& builder) {
    const Value& value = graph_->values[id];
    TensorView view = value.view();
    if (!value.is_constant() || view.size() > kMaxInlinedElements) {
      arguments_.push_back(id);
      return builder.AddArgument(view);
    }
    TESSERA_ASSIGN_OR_RETURN(std::string elements, BytesOf(value.constant));
    view.data = elements.data();
    return builder.AddConstant(view);
  }

  absl::StatusOr<hlo::Program> Lower() {
    arguments_.clear();
    hlo::ProgramBuilder builder;
    std::vector<std::optional<hlo::Value>> lowered(graph_->values.size());
    for (const Node& node : graph_->nodes) {
      hlo::Values inputs;
      for (const ValueId id : node.inputs) {
        if (!lowered[id]) {
          TESSERA_ASSIGN_OR_RETURN(lowered[id], LowerSource(id, builder));
        }
        inputs.push_back(*lowered[id]);
      }
      if (node.is_view()) {
        const ValueId id = node.outputs[0];
        lowered[id] = hlo::Reshape(inputs[0], hlo::TypeOf(graph_->values[id].view()).dims);
        continue;
      }
      const hlo::Values outputs = builder.AddCall(*node.op, *node.params, std::move(inputs),
                                                  ValueViews(*graph_, node.outputs));
      for (size_t i = 0; i < outputs.size(); ++i) lowered[node.outputs[i]] = outputs[i];
    }
    hlo::Values results;
    for (const ValueId id : results_) results.push_back(*lowered[id]);
    return builder.Finish(results);
  }

  const std::shared_ptr<const Graph> graph_;
  Device& device_;
  const std::vector<const Tensor*> constants_;
  const std::vector<ValueId> owners_;
  std::vector<ValueId> results_;
  // `arguments_` and `program_` are written under this mutex, and never change once `program_` is
  // set.
  std::mutex compiling_mutex_;
  std::vector<ValueId> arguments_;
  std::unique_ptr<CompiledProgram> program_;
};

}  // namespace

std::shared_ptr<Executable> NewLoweredExecutable(std::shared_ptr<const Graph> graph,
                                                 Device& device) {
  return std::make_shared<LoweredExecutable>(std::move(graph), device);
}

}  // namespace tessera::internal
