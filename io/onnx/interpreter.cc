#include "tessera/io/onnx/interpreter.h"

#include <algorithm>

#include "tessera/io/onnx/precision.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/execution/transfer.h"

namespace tessera::internal::onnx {
namespace {

absl::StatusOr<std::vector<Tensor>> Lower(const Step& step, const Node& node) {
  Result result = step.op->lower(node);
  TESSERA_RETURN_IF_ERROR(result.status);
  result.outputs.resize(step.outputs.size());
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Tensor& output = result.outputs[i];
    // A late error stays with its tensor, and reaches the model's outputs from there.
    if (node.wants(i) && (output.is_null() || IsFailed(output))) return output.status();
  }
  return std::move(result.outputs);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Interpreter::Run(const std::vector<Tensor>& inputs) {
  const OnDevice on_its_device(&device_);
  values_.resize(program_.constants.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    values_[program_.input_slots[i]] = std::make_unique<Value>(Value::OfTensor(inputs[i]));
  }
  TESSERA_RETURN_IF_ERROR(RunBlock(program_.main));
  std::vector<Tensor> outputs;
  for (const Slot slot : program_.main.outputs) {
    const Value& value = ValueAt(slot);
    const bool is_float = value.dtype == DType::kFloat32;
    outputs.push_back(value.On(device_, is_float ? narrow_.value_or(value.dtype) : value.dtype));
  }
  return outputs;
}

const Value& Interpreter::ValueAt(Slot slot) const {
  return values_[slot] != nullptr ? *values_[slot] : program_.constants[slot];
}

absl::Status Interpreter::RunBlock(const Block& block) {
  for (const Step& step : block.steps) {
    if (const absl::Status status = RunStep(step); !status.ok()) {
      return At(absl::StrCat("the ", step.op->name, " node ", step.name), status);
    }
    for (const Slot slot : step.last_uses) values_[slot].reset();
  }
  return absl::OkStatus();
}

absl::Status Interpreter::ReadToHost(Slot slot) {
  if (slot == kAbsent || ValueAt(slot).is_known()) return absl::OkStatus();
  has_read_the_device_ = true;
  Value value = ValueAt(slot);
  TESSERA_ASSIGN_OR_RETURN(std::string bytes, BytesOf(value.tensor));
  value.bytes = std::make_shared<const std::string>(std::move(bytes));
  values_[slot] = std::make_unique<Value>(std::move(value));
  return absl::OkStatus();
}

absl::Status Interpreter::RunStep(const Step& step) {
  for (const int i : step.op->read_inputs) {
    if (i < std::ssize(step.inputs)) TESSERA_RETURN_IF_ERROR(ReadToHost(step.inputs[i]));
  }
  absl::InlinedVector<const Value*, 4> inputs;
  bool is_foldable = true;
  for (const Slot slot : step.inputs) {
    const Value* input = inputs.emplace_back(slot == kAbsent ? nullptr : &ValueAt(slot));
    if (input == nullptr) continue;
    is_foldable &= input->is_known() && input->shape.num_elements() <= kMaxFoldedElements;
  }
  const Node::Conversion conversion = ConversionFor(*step.op, inputs, narrow_);
  const Node node(step.form, inputs, device_, conversion);
  if (!step.branches.empty()) return RunBranch(step, node);
  if ((step.op->needs_only_shapes || (is_foldable && !conversion)) && TryToFold(step, inputs)) {
    return absl::OkStatus();
  }
  TESSERA_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Lower(step, node));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.wants(i)) continue;
    values_[step.outputs[i]] = std::make_unique<Value>(Value::OfTensor(std::move(outputs[i])));
  }
  return absl::OkStatus();
}

absl::Status Interpreter::RunBranch(const Step& step, const Node& node) {
  TESSERA_ASSIGN_OR_RETURN(const double condition, node.Number(0));
  const Block& branch = step.branches[condition != 0 ? 0 : 1];
  TESSERA_RETURN_IF_ERROR(RunBlock(branch));
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (node.wants(i))
      values_[step.outputs[i]] = std::make_unique<Value>(ValueAt(branch.outputs[i]));
  }
  return absl::OkStatus();
}

bool Interpreter::TryToFold(const Step& step, absl::Span<const Value* const> inputs) {
  const ScopedThreadState isolated;
  const OnDevice on_the_host(&host_);
  const auto outputs = Lower(step, Node(step.form, inputs, host_, std::nullopt));
  if (!outputs.ok()) return false;
  for (size_t i = 0; i < outputs->size(); ++i) {
    const Tensor& output = (*outputs)[i];
    if (step.outputs[i] == kAbsent) continue;
    if (output.shape().num_elements() > kMaxFoldedElements) return false;
    absl::StatusOr<std::string> bytes = BytesOf(output);
    if (!bytes.ok()) return false;
    values_[step.outputs[i]] =
        std::make_unique<Value>(Value::OfBytes(output.dtype(), output.shape(), *std::move(bytes)));
  }
  return true;
}

}  // namespace tessera::internal::onnx
