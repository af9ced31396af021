#include "tessera/autodiff/program.h"

#include <algorithm>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

constexpr std::string_view kOwner = "a Function";

}  // namespace

Device* Program::DeviceOf(const Trace& trace) {
  if (trace.steps.empty()) return nullptr;
  Device* device = trace.steps[0].device;
  for (const Trace::Step& step : trace.steps) {
    if (step.op->traits.join != nullptr || step.op->traits.form == OpTraits::Form::kCopy)
      return nullptr;
  }
  for (const Trace::Value& value : trace.values) {
    const TensorImpl& impl = *ImplOf(value.tensor);
    if (impl.device.get() != device && !impl.is_host_scalar) return nullptr;
  }
  return device;
}

absl::StatusOr<void*> Program::TakeBuffer(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (const auto fit = free_buffers_.lower_bound(bytes);
      fit != free_buffers_.end() && fit->first <= 2 * bytes) {
    return free_buffers_.extract(fit).mapped();
  }
  Tensor buffer = NewTensor(device_.get(), DType::kUInt8, {static_cast<int64_t>(bytes)});
  TESSERA_RETURN_IF_ERROR(AllocateStorage(*ImplOf(buffer), kOwner));
  void* data = ImplOf(buffer)->data;
  buffers_[data] = std::move(buffer);
  return data;
}

void Program::GiveBuffer(void* buffer) {
  const auto own = buffers_.find(buffer);
  if (own != buffers_.end()) free_buffers_.emplace(ImplOf(own->second)->bytes(), buffer);
}

// Whether step `now` may put a variable's new value where its old one is.
bool Program::CanWriteHome(int now, size_t output, const Trace::VariableUse& use,
                           const std::vector<int>& last_use) const {
  if (last_use[use.before] != now) return last_use[use.before] < now;
  const Trace::Step& step = trace_.steps[now];
  const auto is_old = [&](int id) { return trace_.values[id].root == use.before; };
  if (step.op->traits.updates_inputs)
    return is_old(step.inputs[output]) && std::ranges::count_if(step.inputs, is_old) == 1;
  return step.op->works_in_place && std::ranges::all_of(step.inputs, [&](int id) {
           return !is_old(id) || views_[id].shape == views_[step.outputs[0]].shape;
         });
}

absl::Status Program::BindStep(int now, const std::vector<int>& last_use) {
  const Trace::Step& step = trace_.steps[now];
  if (step.op->traits.form == OpTraits::Form::kView) {
    views_[step.outputs[0]].data = views_[step.inputs[0]].data;
    return absl::OkStatus();
  }
  for (size_t output = 0; output < step.outputs.size(); ++output) {
    const int id = step.outputs[output];
    const auto use = std::ranges::find_if(trace_.variables, [&](const auto& candidate) {
      return candidate.after != Trace::kNone && trace_.values[candidate.after].root == id;
    });
    if (use != trace_.variables.end() && CanWriteHome(now, output, *use, last_use)) {
      views_[id].data = views_[use->before].data;
    } else {
      TESSERA_ASSIGN_OR_RETURN(views_[id].data, TakeBuffer(views_[id].bytes()));
    }
  }
  BoundStep& bound = steps_.emplace_back(BoundStep{*step.op, {}, {{}, {}, step.attrs}});
  for (const int id : step.inputs) bound.views.push_back(&views_[id]);
  for (const int id : step.outputs) bound.views.push_back(&views_[id]);
  KernelContext& context = bound.context;
  context.inputs = Views(bound.views).first(step.inputs.size());
  context.outputs = Views(bound.views).last(step.outputs.size());
  if (!NeedsKernel(*step.op, context.outputs)) {
    steps_.pop_back();
    return absl::OkStatus();
  }
  TESSERA_ASSIGN_OR_RETURN(context.scratch_bytes,
                           At(step.op->name, ScratchBytes(*step.op, *device_, context)));
  TESSERA_ASSIGN_OR_RETURN(context.scratch, TakeBuffer(context.scratch_bytes));
  GiveBuffer(context.scratch);
  return absl::OkStatus();
}

absl::Status Program::Build(const std::vector<Tensor>& homes) {
  homes_ = homes;
  loan_ = device_->stream().Lend();
  // A buffer is in use until the last step that reads any view of it.
  std::vector<int> last_use(trace_.values.size(), Trace::kNone);
  for (const Trace::Value& value : trace_.values) {
    views_.push_back(*ImplOf(value.tensor));
    last_use[value.root] = std::max({last_use[value.root], value.last_use, value.step});
  }
  std::multimap<int, int> expiring;
  for (int id = 0; id < std::ssize(last_use); ++id) expiring.emplace(last_use[id], id);
  for (size_t i = 0; i < homes.size(); ++i)
    views_[trace_.variables[i].before].data = ImplOf(homes[i])->data;
  for (const int id : trace_.arguments) {
    TESSERA_ASSIGN_OR_RETURN(views_[id].data, TakeBuffer(views_[id].bytes()));
  }
  for (int now = 0; now < std::ssize(trace_.steps); ++now) {
    TESSERA_RETURN_IF_ERROR(BindStep(now, last_use));
    for (auto [id, end] = expiring.equal_range(now); id != end; ++id)
      GiveBuffer(views_[id->second].data);
  }
  return device_->runs_cuda() ? Capture() : absl::OkStatus();
}

absl::Status Program::Capture() {
  if (steps_.empty()) return absl::OkStatus();
  // The kernels' arguments are fixed from here on, so they need a mailbox that is never replaced.
  std::shared_ptr<void> memory = device_->stream().NewMailbox();
  if (memory == nullptr) return Exhausted("no pinned host memory is left. Free some.");
  faults_ = {std::make_shared<Mailbox>(std::move(memory), device_->title()), 1};
  TESSERA_ASSIGN_OR_RETURN(graph_, device_->stream().Capture([&](const CudaTarget& target) {
    for (const BoundStep& step : steps_) {
      TESSERA_RETURN_IF_ERROR(At(
          step.op.name, KernelWork(step.op, *device_, step.context, &faults_).RunOnCuda(target)));
    }
    return absl::OkStatus();
  }));
  return absl::OkStatus();
}

void Program::Clear() {
  built_ = false;
  graph_ = nullptr;
  faults_ = {};
  steps_.clear(), views_.clear(), free_buffers_.clear(), buffers_.clear(), homes_.clear();
  loan_ = {};
}

absl::Status Program::LaunchSteps() {
  if (graph_ != nullptr) {
    device_->faults().Watch(faults_);
    return graph_->Launch();
  }
  for (const BoundStep& step : steps_) {
    const absl::Status status =
        device_->stream().Launch(KernelWork(step.op, *device_, step.context));
    if (!status.ok()) return At(step.op.name, status);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Program::Replay(absl::Span<const Tensor> arguments) {
  std::vector<Tensor> homes;
  for (const auto& use : trace_.variables) {
    TESSERA_ASSIGN_OR_RETURN(homes.emplace_back(), use.variable->GoHome());
  }
  // A mailbox holds one report, so a graph that has faulted is captured again.
  if (graph_ != nullptr && !faults_.mailbox->Check(1).ok()) Clear();
  if (!built_) {
    if (absl::Status status = Build(homes); !status.ok()) return Clear(), status;
    built_ = true;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorImpl& argument = *ImplOf(arguments[i]);
    TESSERA_RETURN_IF_ERROR(
        device_->CopyWithin(views_[trace_.arguments[i]].data, argument.data, argument.bytes()));
  }
  // The results get storage first, so that a full slice fails the call before it changes anything.
  std::vector<Tensor> results(trace_.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (trace_.results[i] == Trace::kNone) continue;
    const TensorView& view = views_[trace_.results[i]];
    results[i] = NewTensor(device_.get(), view.dtype, view.shape);
    TESSERA_RETURN_IF_ERROR(AllocateStorage(*ImplOf(results[i]), "a Function's result"));
  }
  TESSERA_RETURN_IF_ERROR(
      device_->Perform(Activity::kLaunch, "Function", [&] { return LaunchSteps(); }));
  for (const auto& [variable, before, after] : trace_.variables) {
    if (after == Trace::kNone) continue;
    TESSERA_RETURN_IF_ERROR(
        device_->CopyWithin(views_[before].data, views_[after].data, views_[after].bytes()));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_null()) continue;
    const TensorView& view = views_[trace_.results[i]];
    TESSERA_RETURN_IF_ERROR(device_->CopyWithin(ImplOf(results[i])->data, view.data, view.bytes()));
  }
  return results;
}

bool Program::CanRun(absl::Span<const Tensor> arguments) const {
  for (int id = 0; !built_ && id < std::ssize(trace_.values); ++id) {
    if (trace_.IsCaptured(id) && !IsIssued(trace_.values[id].tensor)) return false;
  }
  return std::ranges::all_of(arguments, IsIssued) &&
         std::ranges::all_of(trace_.variables,
                             [](const auto& use) { return use.variable->IsSettled(); });
}

std::optional<std::vector<Tensor>> Program::Run(absl::Span<const Tensor> arguments) {
  if (!device_->accepts_ops()) return std::nullopt;
  // In the order of their addresses, so that two Functions cannot deadlock.
  std::vector<std::mutex*> mutexes;
  mutexes.reserve(trace_.variables.size());
  for (const auto& use : trace_.variables) mutexes.push_back(&use.variable->mutex);
  std::ranges::sort(mutexes);
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(mutexes.size());
  for (std::mutex* mutex : mutexes) locks.emplace_back(*mutex);

  if (!CanRun(arguments)) return std::nullopt;
  absl::StatusOr<std::vector<Tensor>> results = Replay(arguments);
  if (results.ok()) return *std::move(results);
  const absl::Status cause = At("Function on " + device_->title(), results.status());
  return std::vector(trace_.results.size(),
                     FailedTensor(device_.get(), NewFailure(device_.get(), cause)));
}

}  // namespace tessera::internal
