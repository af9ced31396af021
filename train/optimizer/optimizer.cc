#include <cmath>
#include <map>

#include "tessera/autodiff/tracer.h"
#include "tessera/autodiff/variable_ops.h"
#include "tessera/ops/movement/view_ops.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/ops/training/kernels.h"
#include "tessera/ops/training/ops.h"
#include "tessera/train/model/host_copy.h"
#include "tessera/train/optimizer/optimizer_state.h"

namespace tessera {
namespace internal {
namespace {

std::vector<OptimizerState::Chunk> ChunksOf(const OptimizerState& state) {
  std::vector<OptimizerState::Chunk> chunks;
  std::map<DType, size_t> open;
  for (size_t i = 0; i < state.parameters.size(); ++i) {
    const DType dtype = state.parameters[i].parameter.copies()[0].dtype();
    if (!open.contains(dtype) || chunks[open[dtype]].members.size() == kMaxUpdatedParameters) {
      open[dtype] = chunks.size();
      chunks.emplace_back();
    }
    chunks[open[dtype]].members.push_back(i);
  }
  const OptimizerSettings& s = state.settings;
  for (auto& [members, rule] : chunks) {
    rule = {.count = static_cast<int>(members.size()),
            .slots = static_cast<int>(s.slots),
            .beta1 = s.beta1,
            .beta2 = s.beta2,
            .log_beta1 = std::log(s.beta1),
            .log_beta2 = std::log(s.beta2),
            .epsilon = s.epsilon,
            .l2 = s.l2,
            .decay = s.decay};
  }
  return chunks;
}

// Adds each variable of a chunk to `updated`, and its next value to `values`.
void ComputeChunk(const OptimizerState& state, const OptimizerState::Chunk& chunk,
                  absl::Span<const Tensor> gradients, const Tensor& condition,
                  std::vector<const Variable*>& updated, std::vector<Tensor>& values) {
  const size_t first = updated.size();
  const size_t slots = state.settings.slots;
  for (const size_t i : chunk.members) updated.push_back(&state.parameters[i].parameter.variable());
  for (size_t slot = 0; slot < slots; ++slot) {
    for (const size_t i : chunk.members)
      updated.push_back(&state.slots[i * slots + slot].parameter.variable());
  }
  std::vector<Tensor> inputs;
  inputs.reserve(chunk.members.size() * (slots + 2) + 3);
  for (size_t i = first; i < updated.size(); ++i) inputs.push_back(updated[i]->Read());
  for (size_t k = 0; k < chunk.members.size(); ++k) {
    const Tensor& gradient = gradients[chunk.members[k]];
    inputs.push_back(gradient.is_null() ? ZerosLike(inputs[k]) : gradient);
  }
  inputs.push_back(state.learning_rate.Read());
  inputs.push_back(state.steps.Read());
  if (!condition.is_null()) inputs.push_back(condition);
  for (Tensor& value : UpdateParameters(Pointers(inputs), chunk.rule))
    values.push_back(std::move(value));
}

Optimizer MakeOptimizer(const Parameters& parameters, const OptimizerSettings& settings) {
  auto state = std::make_shared<OptimizerState>(parameters, settings);
  // Parameters may have no values yet. Step tries again, and reports what is wrong.
  state->ColocateWithParameters().IgnoreError();
  return Access::Make<Optimizer>(std::move(state));
}

}  // namespace

OptimizerState::OptimizerState(const Parameters& all, const OptimizerSettings& with)
    : settings(with), learning_rate({}, nullptr, false), steps({}, nullptr, false) {
  for (const auto& [name, parameter] : all) {
    if (!parameter.trainable()) continue;
    parameters.push_back({name, parameter});
    for (int64_t slot = 0; slot < settings.slots; ++slot) {
      slots.push_back(
          {absl::StrCat(name, "/", slot), Parameter(parameter.shape(), nullptr, false)});
    }
  }
}

Parameters OptimizerState::Saved() const {
  Parameters saved = slots;
  saved.push_back({"steps", steps});
  return saved;
}

absl::Status OptimizerState::CheckSettings() const {
  if (parameters.empty())
    return Invalid("The optimizer has no trainable parameter. Register some.");
  for (const double value :
       {settings.learning_rate, settings.epsilon, settings.l2, settings.decay}) {
    if (std::isfinite(value) && value >= 0) continue;
    return Invalid("The optimizer's learning rate, epsilon or weight decay is ", value,
                   ". Give 0 or more.");
  }
  for (const double beta : {settings.beta1, settings.beta2}) {
    if (beta >= 0 && beta < 1) continue;
    return Invalid("The optimizer's momentum or beta is ", beta,
                   ". Give 0 or more, and less than 1.");
  }
  return absl::OkStatus();
}

absl::Status OptimizerState::Colocate(const Parameter& state, const Parameter& parameter,
                                      DType dtype) {
  std::vector<Variable> copies;
  for (const Variable& place : parameter.copies()) {
    TESSERA_RETURN_IF_ERROR(place.Read().status());
    Device& device = *StateOf(place)->device;
    const OnDevice there(&device);
    const Tensor value =
        state.has_value() ? state.copies()[0].Read() : Fill(state.shape(), 0, dtype);
    TESSERA_ASSIGN_OR_RETURN(Tensor own, CopyThroughHost(value, device, dtype));
    copies.emplace_back(std::move(own), false);
  }
  state.SetCopies(std::move(copies));
  return absl::OkStatus();
}

absl::Status OptimizerState::ColocateWithParameters() {
  if (!parameters.empty() && colocated_with.lock() == StateOf(parameters[0].parameter.copies()[0]))
    return absl::OkStatus();
  TESSERA_RETURN_IF_ERROR(CheckSettings());
  // The state needs real tensors, not symbolic ones, even if it is first needed during tracing.
  const TracingPause pause;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Parameter& parameter = parameters[i / settings.slots].parameter;
    const bool wide = parameter.copies()[0].dtype() == DType::kFloat64;
    TESSERA_RETURN_IF_ERROR(
        Colocate(slots[i].parameter, parameter, wide ? DType::kFloat64 : DType::kFloat32));
  }
  const Parameter& first = parameters[0].parameter;
  TESSERA_RETURN_IF_ERROR(Colocate(steps, first, DType::kInt64));
  TESSERA_RETURN_IF_ERROR(Colocate(learning_rate, first, DType::kFloat64));
  chunks = ChunksOf(*this);
  TESSERA_RETURN_IF_ERROR(UploadLearningRate());
  colocated_with = StateOf(first.copies()[0]);
  return absl::OkStatus();
}

absl::Status OptimizerState::ChangeSettings(const OptimizerSettings& to) {
  settings = to;
  // Colocating again rebuilds the chunks' rules, and makes the traces that hold the old rules
  // stale.
  colocated_with.reset();
  return ColocateWithParameters();
}

absl::Status OptimizerState::UploadLearningRate() {
  rate_revision.Advance();
  // A replay sets the rate only on the device, so it is valid only while the host's rate is
  // unchanged.
  TraceDependsOn(rate_revision);
  if (!learning_rate.has_value()) return absl::OkStatus();
  for (const Variable& copy : learning_rate.copies()) {
    const OnDevice there(StateOf(copy)->device.get());
    TESSERA_RETURN_IF_ERROR(copy.Assign(Constant(settings.learning_rate)));
  }
  return absl::OkStatus();
}

}  // namespace internal

const Parameters& Optimizer::parameters() const { return state_->parameters; }

double Optimizer::learning_rate() const {
  internal::TraceDependsOn(state_->rate_revision);
  return state_->settings.learning_rate;
}

absl::Status Optimizer::SetLearningRate(double rate) const {
  if (!std::isfinite(rate) || rate < 0)
    return internal::Invalid("The learning rate is ", rate, ". Give 0 or more.");
  state_->settings.learning_rate = rate;
  return state_->UploadLearningRate();
}

absl::Status Optimizer::Step(absl::Span<const Tensor> gradients, const Tensor& condition) const {
  TESSERA_RETURN_IF_ERROR(state_->ColocateWithParameters());
  if (gradients.size() != parameters().size()) {
    return internal::Invalid("The optimizer has ", parameters().size(), " parameters, but got ",
                             gradients.size(), " gradients. Give one for each.");
  }
  const Variable& steps = state_->steps.variable();
  const internal::OnDevice there(internal::StateOf(steps)->device.get());
  std::vector<const Variable*> updated;
  std::vector<Tensor> values;
  for (const auto& chunk : state_->chunks)
    internal::ComputeChunk(*state_, chunk, gradients, condition, updated, values);
  updated.push_back(&steps);
  Tensor count =
      condition.is_null() ? steps + 1 : steps + Cast(Reshape(condition, {}), DType::kInt64);
  // Updates that await a collective take effect together, so if one value is pending, all are made
  // to wait for it.
  const auto pending = std::ranges::find_if(values, internal::IsPending);
  const Tensor awaited = pending != values.end() ? *pending : Tensor();
  values.push_back(std::move(count));
  if (!awaited.is_null()) {
    for (Tensor& value : values) value = internal::After(value, awaited);
  } else if (internal::this_thread.is_tracing()) {
    values.back() = internal::After(values.back(), values.front());
  }
  return internal::AssignAll(updated, std::move(values));
}

Optimizer Sgd(const Parameters& parameters, const SgdOptions& options) {
  return internal::MakeOptimizer(parameters, {.slots = options.momentum != 0 ? 1 : 0,
                                              .learning_rate = options.learning_rate,
                                              .beta1 = options.momentum,
                                              .l2 = options.weight_decay});
}

Optimizer Adam(const Parameters& parameters, const AdamOptions& o) {
  return internal::MakeOptimizer(
      parameters, {2, o.learning_rate, o.beta1, o.beta2, o.epsilon, o.weight_decay.value_or(0), 0});
}

Optimizer AdamW(const Parameters& parameters, const AdamOptions& o) {
  return internal::MakeOptimizer(parameters, {2, o.learning_rate, o.beta1, o.beta2, o.epsilon, 0,
                                              o.weight_decay.value_or(0.01)});
}

}  // namespace tessera
