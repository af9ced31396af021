#include "tessera/autodiff/tape.h"

#include <algorithm>
#include <deque>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "tessera/autodiff/backward_pass.h"
#include "tessera/autodiff/tracer.h"
#include "tessera/autodiff/variable_ops.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/transfer.h"

namespace tessera {
namespace internal {
namespace {

using Sources = std::vector<GradientTape::Source>;

struct Watched {
  VariableRef variable;
  std::vector<int> reads;
};

bool IsFloating(const Tensor& tensor) { return kFloatingTypes.contains(tensor.dtype()); }

// 0 outside a trace.
int64_t CurrentTraceSerial() { return this_thread.is_tracing() ? Tracer::Current()->serial() : 0; }

}  // namespace

class Tape final : public Recorder {
 public:
  explicit Tape(bool persistent) : persistent_(persistent), trace_serial_(CurrentTraceSerial()) {
    outer = std::exchange(this_thread.recorder, this);
  }

  void Stop() {
    Unlink(this_thread.recorder);
    Tracer* tracer = Tracer::Current();
    if (tracer != nullptr && Unlink(tracer->outer_recorder())) tracer->assumptions().ForbidReplay();
  }

  void Watch(const GradientTape::Source& source) {
    NoteUseInTrace(source.tensor_);
    if (source.variable_ != nullptr) {
      variables_[source.variable_.get()].variable = source.variable_;
    } else if (!source.tensor_.is_null() && Track(source.tensor_) != kUntracked) {
      leaves_.push_back(source.tensor_);
      if (Tracer* tracer = Tracer::Current()) tracer->NoteWatchedTensor();
    }
  }

  void Record(const OpDef& op, const Params& params, Inputs inputs,
              absl::Span<const Tensor> outputs) override {
    if (paused_ || std::ranges::none_of(outputs, IsFloating)) return;
    if (op.gradient == nullptr) {
      if (const VariableRef variable = VariableReadBy(op, params)) RecordRead(variable, outputs[0]);
      return;
    }
    const auto tracked = [&](const Tensor* input) { return IdOf(*input) != kUntracked; };
    if (!TraitsOf(op).has_side_effects && std::ranges::none_of(inputs, tracked)) return;
    // A failed op has no shapes for its gradient to use. If the target depends on it, the target
    // fails too. An op whose side effects had begun is still recorded, because its peers expect a
    // gradient.
    if (IsFailed(outputs[0]) && FailureStageOf(outputs[0]) != FailureStage::kStarted) return;
    RecordedOp& recorded = ops_.emplace_back(
        RecordedOp{&op, params.Clone(), {}, {outputs.begin(), outputs.end()}, {}});
    for (const Tensor* input : inputs) {
      recorded.inputs.push_back(*input);
      recorded.ids.push_back(IdOf(*input));
    }
    for (const Tensor& output : outputs) recorded.ids.push_back(Track(output));
  }

  void ForEachGradient(Tensor target, const Sources& sources, BackwardPass::Ready ready,
                       const Tensor& upstream) {
    NoteUseInTrace(target);
    const OnDevice where_the_target_is(nullptr);
    // The pass runs even if the check fails, because the peers of its collectives wait for it.
    if (const absl::Status status = Check(target, upstream); !status.ok()) {
      target = Reject("Gradient", {&target}, status);
    }
    paused_ = true;
    if (!persistent_) Stop();
    BackwardPass pass(ids_.size(), target);
    for (const auto& source : sources) pass.AddSource(IdsOf(source));
    if (const int id = IdOf(target); id != kUntracked) {
      pass.Seed(id, upstream.is_null() ? OnesLike(target) : CopyTo(upstream, *DeviceOf(target)));
    }
    pass.Run(ops_, !persistent_, ready);
    paused_ = false;
    spent_ = !persistent_;
    if (spent_) {
      ids_.clear();
      leaves_.clear();
      variables_.clear();
    }
  }

 private:
  // Removes this tape from a chain of recorders. Returns whether the tape was in the chain.
  bool Unlink(Recorder*& innermost) {
    for (Recorder** link = &innermost; *link != nullptr; link = &(*link)->outer) {
      if (*link != this) continue;
      *link = outer;
      return true;
    }
    return false;
  }

  // A tape that was made outside a Function sees none of the body's ops until the trace runs. So a
  // body that uses such a tape cannot be replayed, and must not pass it symbolic tensors.
  void NoteUseInTrace(const Tensor& tensor) const {
    Tracer* tracer = Tracer::Current();
    if (tracer == nullptr || tracer->serial() == trace_serial_) return;
    tracer->assumptions().ForbidReplay();
    if (tensor.is_null() || !IsSymbolic(tensor)) return;
    tracer->Refuse(Refused("its body gives a traced tensor to a GradientTape from outside. Make ",
                           "the tape in the body, or use it on the call's arguments and results."));
  }

  void RecordRead(const VariableRef& variable, const Tensor& snapshot) {
    if (variable->trainable) variables_[variable.get()].variable = variable;
    if (const auto watched = variables_.find(variable.get()); watched != variables_.end()) {
      watched->second.reads.push_back(Track(snapshot));
      leaves_.push_back(snapshot);
    }
  }

  int IdOf(const Tensor& tensor) const {
    const auto found = ids_.find(IdentityOf(tensor));
    return found == ids_.end() ? kUntracked : found->second;
  }

  // The caller must keep the tensor alive, so that no other tensor reuses its address.
  int Track(const Tensor& tensor) {
    if (!IsFloating(tensor)) return kUntracked;
    return ids_.try_emplace(IdentityOf(tensor), static_cast<int>(ids_.size())).first->second;
  }

  std::vector<int> IdsOf(const GradientTape::Source& source) const {
    if (const auto watched = variables_.find(source.variable_.get()); watched != variables_.end()) {
      return watched->second.reads;
    }
    const int id = IdOf(source.tensor_);
    return id == kUntracked ? std::vector<int>() : std::vector{id};
  }

  absl::Status Check(const Tensor& target, const Tensor& upstream) const {
    if (target.is_null()) return target.status();
    if (trace_serial_ != 0 && trace_serial_ != CurrentTraceSerial()) {
      return Refused("this tape was made while a Function was traced, and has recorded no values. ",
                     "Take the gradient in the body, or make the tape before the call.");
    }
    if (spent_) {
      return Refused("this tape has given its gradient already. Make it with ",
                     "GradientTape::kPersistent to ask more than once.");
    }
    if (upstream.is_null() || IsFailed(target)) return absl::OkStatus();
    TESSERA_RETURN_IF_ERROR(upstream.status());
    if (upstream.dtype() == target.dtype() && upstream.shape() == target.shape())
      return absl::OkStatus();
    return Invalid("the upstream gradient is ", DTypeName(upstream.dtype()),
                   upstream.shape().ToString(), ". Give it the target's dtype and shape.");
  }

  const bool persistent_;
  const int64_t trace_serial_;
  bool paused_ = false;
  bool spent_ = false;
  std::deque<RecordedOp> ops_;
  absl::flat_hash_map<const void*, int> ids_;
  std::vector<Tensor> leaves_;
  std::map<const VariableState*, Watched> variables_;
};

}  // namespace internal

GradientTape::Source::Source(const Variable& variable) : variable_(internal::StateOf(variable)) {}

GradientTape::GradientTape(Mode mode)
    : tape_(std::make_unique<internal::Tape>(mode == kPersistent)) {}

GradientTape::~GradientTape() { Stop(); }

void GradientTape::Watch(const Source& source) { tape_->Watch(source); }

void GradientTape::Stop() { tape_->Stop(); }

std::vector<Tensor> GradientTape::Gradient(const Tensor& target, const std::vector<Source>& sources,
                                           const Tensor& upstream) {
  std::vector<Tensor> gradients(sources.size());
  const auto keep = [&](size_t i, Tensor gradient) { gradients[i] = std::move(gradient); };
  ForEachGradient(target, sources, keep, upstream);
  return gradients;
}

void GradientTape::ForEachGradient(const Tensor& target, const std::vector<Source>& sources,
                                   absl::FunctionRef<void(size_t, Tensor)> ready,
                                   const Tensor& upstream) {
  tape_->ForEachGradient(target, sources, ready, upstream);
}

}  // namespace tessera
