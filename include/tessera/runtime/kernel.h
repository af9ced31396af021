// What a kernel sees. nvcc can compile this header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tessera/device/stream.h"
#include "tessera/internal/fault_record.h"
#include "tessera/internal/forward.h"
#include "tessera/runtime/attrs.h"
#include "tessera/runtime/dtype.h"
#include "tessera/runtime/shape.h"

#pragma GCC visibility push(default)
namespace tessera {

struct OpDef;

// A dense, row-major array in the device's memory. It is aligned for its element type only.
struct TensorView {
  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
  int64_t size() const { return shape.num_elements(); }
  size_t bytes() const { return size() * SizeOf(dtype); }

  void* data = nullptr;  // Null if there are no elements.
  Shape shape{};
  DType dtype = DType::kFloat32;
  // True for a C++ number that was passed as an operand. `data` is then host memory, even on a GPU.
  // An app's own op never gets such an input.
  bool is_host_scalar = false;
};

// Where a kernel reports a bad value. Copy it into a CUDA kernel's arguments.
class FaultSink {
 public:
  FaultSink() = default;
  FaultSink(internal::FaultRecord* record, const OpDef* op) : state_{record, op} {}

  // The first report wins. The numbers fill in $0 and $1 of OpDef::fault_message.
  TESSERA_HOST_DEVICE void Report(int64_t value, int64_t bound = 0) const {
#ifdef __CUDA_ARCH__
    // Threads of one kernel may race here, but any of their values will do.
    volatile internal::FaultRecord* record = state_.record;
    if (record->failed != 0) return;
    record->failed = 1;
#else
    internal::FaultRecord* record = state_.record;
    if (__atomic_exchange_n(&record->failed, 1, __ATOMIC_RELAXED) != 0) return;
#endif
    record->op = state_.op;
    record->value = value;
    record->bound = bound;
  }

 private:
  friend struct internal::Access;

  struct {
    internal::FaultRecord* record = nullptr;
    const OpDef* op = nullptr;
  } state_;
};

struct KernelContext {
  const TensorView& input(size_t i) const { return *inputs[i]; }
  const TensorView& output(size_t i = 0) const { return *outputs[i]; }

  // CPU kernels: calls `body(begin, end)` over [0, count), on the device's threads if there is
  // more than `grain` to do.
  template <typename Body>
  void ParallelFor(int64_t count, int64_t grain, const Body& body) const {
    count <= grain ? body(int64_t{0}, count) : threads->ParallelFor(count, grain, body);
  }

  absl::Span<const TensorView* const> inputs;
  absl::Span<const TensorView* const> outputs;
  const Attrs& attrs;
  void* scratch = nullptr;
  size_t scratch_bytes = 0;
  FaultSink fault{};           // Usable if the op has a fault_message.
  Threads* threads = nullptr;  // For CPU kernels.
  CudaTarget cuda{};           // For CUDA kernels, which queue their work and do not wait.
  // For tessera's own kernels.
  const internal::Params* params = nullptr;
  const internal::KernelPlan* plan = nullptr;
  internal::KernelPlans* plans = nullptr;  // Set only during Kernel::scratch.
};

struct Kernel {
  absl::Status (*run)(const KernelContext&) = nullptr;
  // Returns how many bytes of temporary device memory `run` needs. They count against the slice.
  // During this call, KernelContext::scratch_bytes is how much the slice's limit still allows.
  size_t (*scratch)(const KernelContext&) = nullptr;
  // Lets the kernel decline a call by its dtypes, shapes and attrs; the views have no data yet. An
  // error fails the op. Under soft placement, UNIMPLEMENTED makes the op run on the CPU instead.
  absl::Status (*supports)(const KernelContext&) = nullptr;
  // For tessera's own kernels: returns the plan for KernelContext::plan. Called before each launch,
  // on the caller's thread.
  absl::StatusOr<std::shared_ptr<const internal::KernelPlan>> (*prepare)(
      const KernelContext&, internal::KernelPlans&) = nullptr;
};

}  // namespace tessera
#pragma GCC visibility pop
