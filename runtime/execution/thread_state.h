// Per-thread state: the device scopes, and the tapes and tracer that record the thread's ops.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "tessera/runtime/execution/op_traits.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

struct Scope {
  Device* device = nullptr;  // Null if the scope clears the outer ones, or has an error.
  bool fell_back = false;
  absl::Status error{};
  // Set only by a DeviceScope. `spec` is absent if the scope clears the outer ones, or if its name
  // was invalid.
  DeviceRef keep_alive{};
  std::shared_ptr<Runtime> runtime{};
  std::optional<DeviceSpec> spec{};
  const Scope* outer = nullptr;
};

// Sees each op that its thread issues, after placement.
class Recorder {
 public:
  virtual void Record(const OpDef& op, const Params& params, Inputs inputs,
                      absl::Span<const Tensor> outputs) = 0;

  Recorder* outer = nullptr;

 protected:
  ~Recorder() = default;
};

struct ThreadState {
  // While a thread is tracing, its ops give symbolic results and do not run.
  bool is_tracing() const { return tracer != nullptr; }

  const Scope* scope = nullptr;
  Recorder* recorder = nullptr;  // The innermost.
  Recorder* tracer = nullptr;
  // Set when a symbolic tensor is read, since what is traced after that cannot be trusted.
  bool read_while_tracing = false;
  // How long a Function spins for its collectives before it leaves its updates pending. It is 0
  // unless the peers are known to have threads of their own.
  std::chrono::microseconds wait_for_peers{0};
};

extern constinit thread_local ThreadState this_thread;

// Replaces the thread's state while it lives. By default, the thread's ops then see none of its
// device scopes, tapes or tracer.
class ScopedThreadState {
 public:
  explicit ScopedThreadState(const ThreadState& state = {})
      : saved_(std::exchange(this_thread, state)) {}
  ~ScopedThreadState() { this_thread = saved_; }
  ScopedThreadState(const ScopedThreadState&) = delete;
  ScopedThreadState& operator=(const ScopedThreadState&) = delete;

 private:
  const ThreadState saved_;
};

// Places ops on one device, or, given null, where their operands are.
class OnDevice {
 public:
  explicit OnDevice(Device* device) : scope_{.device = device, .outer = this_thread.scope} {
    this_thread.scope = &scope_;
  }
  ~OnDevice() { this_thread.scope = scope_.outer; }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  Scope scope_;
};

}  // namespace tessera::internal
