#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tessera/autodiff/trace.h"

namespace tessera::internal {

// While a Tracer exists, this thread's ops are added to a graph instead of running. Tapes from
// outside do not see those ops.
class Tracer final : public Recorder {
 public:
  Tracer();
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  // Null unless this thread is tracing.
  static Tracer* Current() { return static_cast<Tracer*>(this_thread.tracer); }

  // Unique among the tracers of a process, and never 0.
  int64_t serial() const { return serial_; }
  Assumptions& assumptions() { return parts_.assumptions; }
  // The innermost of the recorders that were active when tracing began.
  Recorder*& outer_recorder() { return saved_.recorder; }

  // Returns the symbolic tensor that represents an argument.
  Tensor AddArgument(const Tensor& like);
  // Registers a variable that the body has created. Each call creates it anew, so it is not a state
  // of the graph, unless it outlives the body (see AddStates).
  void AddCreated(const VariableRef& variable, Tensor initial);
  // The variable's value so far in the trace.
  Tensor ValueOf(const VariableRef& variable);
  void Assign(const VariableRef& variable, Tensor value);
  // Records that a tape in the body watches a tensor. See Trace::IsValidForArguments.
  void NoteWatchedTensor() { parts_.watches_tensors = true; }
  // The symbolic tensors so far.
  std::vector<Tensor> Symbols() const;
  // Fails the call.
  void Refuse(const absl::Status& cause);

  void Record(const OpDef& op, const Params& params, Inputs inputs,
              absl::Span<const Tensor> outputs) override;

  // `results` may have null tensors. Returns null, and sets `failed`, if the body has failed.
  std::unique_ptr<TraceParts> Finish(absl::Span<const Tensor> results, Tensor& failed);

 private:
  struct VariableUse {
    std::weak_ptr<VariableState> variable;
    VariableRef existing;  // Null if the body created the variable.
    Tensor before;
    Tensor current;
    bool assigned = false;
  };
  // A call whose peers must be notified if the trace fails.
  struct SideEffect {
    const OpDef* op;
    std::shared_ptr<const Params> params;
    DeviceRef device;
  };

  ValueId AddValue(const Tensor& tensor);
  Tensor AddSymbol(Device* device, DType dtype, const Shape& shape);
  ValueId IdOf(const Tensor& tensor);
  VariableUse& UseOf(const VariableRef& variable);
  void AddStates();
  void Fail(const Tensor& failed);

  const int64_t serial_;
  ThreadState saved_;
  TraceParts parts_;
  // The tensors are kept so that their identities are not used again.
  absl::flat_hash_map<const void*, std::pair<ValueId, Tensor>> ids_;
  absl::flat_hash_map<const VariableState*, size_t> use_index_;
  std::vector<VariableUse> uses_;
  std::vector<SideEffect> side_effects_;
  Tensor failed_;
};

// Suspends tracing, if this thread is tracing: until the pause is destroyed, ops run and are not
// recorded.
class TracingPause {
 public:
  TracingPause() : saved_(this_thread) {
    if (saved_.is_tracing()) this_thread = {.scope = saved_.scope};
  }
  ~TracingPause() {
    if (saved_.is_tracing()) this_thread = saved_;
  }
  TracingPause(const TracingPause&) = delete;
  TracingPause& operator=(const TracingPause&) = delete;

 private:
  const ThreadState saved_;
};

}  // namespace tessera::internal
