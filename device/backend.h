// The interface that implements a logical device. Code above this layer never tests for a kind of
// back end: it reads the back end's properties, and asks for the optional interfaces that it needs.
#pragma once

#include <bitset>
#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tessera/device/memory/page_source.h"
#include "tessera/device/platform.h"
#include "tessera/runtime/op_def.h"

namespace tessera::internal {

struct GuestSlice;
namespace hlo {
struct Program;
}  // namespace hlo

// A point in a stream.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool IsDone() = 0;
  virtual absl::Status Wait() = 0;
};

// A device's ordered queue of kernels and copies. Every method is thread-safe. A stream or an event
// that is passed as an argument must belong to the same platform as this stream.
class Stream {
 public:
  virtual ~Stream() = default;

  // `from` may be reused on return.
  virtual absl::Status CopyFromHost(void* to, const void* from, size_t bytes) = 0;
  // CopyFromHost for a whole tensor. A PJRT plug-in overrides this because its buffers are typed.
  virtual absl::Status CopyTensorFromHost(const TensorView& to, const void* from) {
    return CopyFromHost(to.data, from, to.bytes());
  }
  // Waits for the work before it and for the copy.
  virtual absl::Status CopyToHost(void* to, const void* from, size_t bytes) = 0;
  // Queues a copy from the memory of `source`'s device. The copy is not ordered after the work on
  // `source`; the caller arranges that with Record and WaitFor.
  virtual absl::Status CopyFrom(Stream& source, void* to, const void* from, size_t bytes) = 0;

  // Returns an event, never null, that is done once the work queued so far has finished.
  virtual absl::StatusOr<std::shared_ptr<Event>> Record() = 0;
  // Holds later work back until `event` is done. The caller does not wait.
  virtual absl::Status WaitFor(const std::shared_ptr<Event>& event) = 0;
  // Waits for the work that has been queued so far.
  virtual absl::Status Synchronize() = 0;
  virtual bool IsIdle() = 0;
};

// One kernel with its arguments. The back end fills in the context's `threads` and `cuda`.
struct KernelCall {
  const OpDef& op;
  KernelContext context;
  std::shared_ptr<const KernelPlan> plan{};  // Owns `context.plan`.
};

// Kernels that were captured once, with their addresses, to be launched together.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
  // Returns false, and launches nothing, if the slice has moved to other SMs since the capture.
  virtual absl::StatusOr<bool> Launch() = 0;
};

class GraphCapturer {
 public:
  // Nothing runs yet. The result keeps the calls' plans alive.
  virtual absl::StatusOr<std::unique_ptr<CapturedGraph>> Capture(absl::Span<KernelCall> calls) = 0;

 protected:
  ~GraphCapturer() = default;
};

// A StableHLO function, compiled for one device. The program must not outlive that device.
class CompiledProgram {
 public:
  virtual ~CompiledProgram() = default;
  // If the run may report a fault, Run waits to learn whether it does. A fault is stored in
  // `fault`, and the outputs are then not written.
  virtual absl::Status Run(absl::Span<const TensorView* const> inputs,
                           absl::Span<const TensorView* const> outputs,
                           FaultRecord& fault) const = 0;
};

class ProgramCompiler {
 public:
  virtual absl::StatusOr<std::unique_ptr<CompiledProgram>> Compile(const hlo::Program& program) = 0;

 protected:
  ~ProgramCompiler() = default;
};

// Lends a slice's CUDA stream to other code. The slice cannot be moved to other SMs while a
// StreamLoan exists.
class StreamLender {
 public:
  virtual StreamLoan Lend() = 0;
  // A new stream on the same SMs, at the same priority.
  virtual absl::StatusOr<StreamLoan> LendExtra() = 0;

 protected:
  ~StreamLender() = default;
};

// For working beside other CUDA code on the same card.
class CudaInterop {
 public:
  // Holds another library's stream back until the work that is queued here is done.
  virtual absl::Status MakeGuestWait(void* cuda_stream) = 0;
  // Holds this device back until the work that is queued on another library's stream is done.
  virtual absl::Status WaitForGuest(void* cuda_stream) = 0;
  // Records an event after the work that is queued on another library's stream, without waiting.
  // Returns null if that stream is the device's own.
  virtual absl::StatusOr<std::shared_ptr<Event>> RecordOnGuest(void* cuda_stream) = 0;
  // Fills in where a guest's work is to run. While the result lives, the slice stays on its SMs,
  // and its card is current on the calling thread.
  virtual std::shared_ptr<void> BindGuest(GuestSlice& slice) = 0;
  // The UUID of the card, or for a MIG instance that of the card which it is part of.
  virtual const std::string& whole_card() const = 0;
  // Makes the card's context current during `call`.
  virtual absl::Status RunInContext(absl::FunctionRef<absl::Status()> call) = 0;
  // Returns the card's handle of a library such as cuBLAS, calling `create` the first time. The
  // handle is never destroyed, because destroying it would wait for every slice's kernels.
  virtual absl::StatusOr<void*> LibraryHandle(
      std::string_view library, absl::FunctionRef<absl::StatusOr<void*>()> create) = 0;

 protected:
  ~CudaInterop() = default;
};

// The time at which a stream reached a point.
class Timestamp {
 public:
  virtual ~Timestamp() = default;
  // Waits until the stream has reached this timestamp. `earlier` must be from the same stream.
  virtual absl::StatusOr<double> SecondsSince(Timestamp& earlier) = 0;
};

class StreamTimer {
 public:
  // Null if the device has failed.
  virtual std::unique_ptr<Timestamp> RecordTime() = 0;

 protected:
  ~StreamTimer() = default;
};

// A kernel can use the memory of every device that is in the same space as its own.
struct MemorySpace {
  enum class Kind { kHost, kCuda, kPlugin };

  bool operator==(const MemorySpace&) const = default;
  bool is_host() const { return kind == Kind::kHost; }
  // Whether its addresses are real pointers, which code outside the back end can use.
  bool has_pointers() const { return kind != Kind::kPlugin; }

  Kind kind = Kind::kHost;
  int ordinal = 0;
};

struct BackendProperties {
  // The OpDef member that holds this back end's kernels, and its name in messages. `kernel` is null
  // if the back end compiles ops instead.
  Kernel OpDef::* kernel = &OpDef::cpu;
  std::string_view kernel_name = "CPU";
  MemorySpace memory{};
  // Work runs on the caller's thread, in host memory, and is done when Launch returns.
  bool synchronous = false;
  // A kernel's function is called after Launch has returned, so its status goes to its FaultSink.
  bool defers_kernels = false;
  // Launch waits for a kernel that may report a fault, and returns the report.
  bool awaits_faults = false;
};

// Every method is thread-safe.
class DeviceBackend {
 public:
  explicit DeviceBackend(const BackendProperties& properties) : properties_(properties) {}
  virtual ~DeviceBackend() = default;

  const BackendProperties& properties() const { return properties_; }
  const Kernel& KernelFor(const OpDef& op) const {
    static constexpr Kernel kNone = {};
    return properties_.kernel != nullptr ? op.*properties_.kernel : kNone;
  }

  virtual Stream& stream() = 0;
  virtual PageSource& pages() = 0;
  // The SMs that work launched now may use; 0 where there are none.
  virtual int sm_count() = 0;
  // The host threads that a kernel launched now may use.
  virtual int thread_count() { return 1; }

  // Whether the device has unfinished work at this instant. Never waits. Meant to be called from a
  // thread that does nothing but sample utilization.
  virtual bool IsBusy() { return !stream().IsIdle(); }

  // Returns OK if the back end can run the call, or else the reason. The views have no data yet.
  virtual absl::Status Supports(const OpDef& op, const KernelContext& context) const;
  // Puts a supported call on the stream. A synchronous back end returns what the kernel reports.
  virtual absl::Status Launch(KernelCall& call) = 0;
  // Returns a zeroed record that both the device's kernels and the host can access, or null if
  // memory is short.
  virtual std::shared_ptr<FaultRecord> NewFaultRecord() = 0;
  // Gives back threads and SMs. Copies and waits must still work afterwards.
  virtual void Close() = 0;

  // Each of these is null where the back end lacks it.
  virtual GraphCapturer* capturer() { return nullptr; }
  virtual ProgramCompiler* compiler() { return nullptr; }
  virtual StreamLender* lender() { return nullptr; }
  virtual CudaInterop* cuda_interop() { return nullptr; }
  virtual StreamTimer* timer() { return nullptr; }

 private:
  const BackendProperties properties_;
};

// A set of a card's SMs. Bit i stands for SM group i, and the bit after the last group for the SMs
// that are left over when the card is split into equal groups.
using SmSet = std::bitset<256>;

// What the machine's registry has decided for a slice. Without a registry both sets are empty.
struct SmPlacement {
  SmSet granted{};
  // SMs that are granted to other processes. A slice without SMs of its own avoids these, unless
  // that would leave it none.
  SmSet held_elsewhere{};
};

// The compute that each of a context's logical devices on one physical device is to have.
struct ComputeShares {
  struct Share {
    DeviceBackend* backend = nullptr;
    const LogicalDevice* device = nullptr;  // Null if it is being removed.
    SmPlacement placement{};
  };

  std::vector<Share> shares;
};

// Converts the fault that a kernel stored in `record` to a status. Takes ownership of
// `record.status`.
absl::Status TakeFault(FaultRecord& record);

}  // namespace tessera::internal
