#include "tessera/graph/executable/resident_graph.h"

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/ops/bulk_copy/ops.h"
#include "tessera/runtime/execution/launch.h"

namespace tessera::internal {
namespace {

constexpr size_t kMaxVariants = 8;
// A capture costs about as much as it saves in this many launches.
constexpr int64_t kLaunchesForEachCapture = 16;
// Up to this many kernels are faster to launch one by one than as a captured graph.
constexpr size_t kMaxKernelsWithoutCapture = 2;

}  // namespace

ResidentGraph::ResidentGraph(const Graph& graph, Device& device, bool guarded)
    : graph_(graph),
      device_(device),
      guarded_(guarded),
      plan_(PlanMemory(graph, device, {.keeps_states_in_place = true, .fails_late = guarded})),
      kernels_(graph, plan_),
      can_capture_(device.backend().capturer() != nullptr &&
                   plan_.steps.size() > kMaxKernelsWithoutCapture) {}

FaultRecord* ResidentGraph::RecordIn(char* arena) const {
  return guarded_ ? reinterpret_cast<FaultRecord*>(arena + plan_.arena_bytes) : nullptr;
}

absl::Status ResidentGraph::BindIfChanged(const RunMemory& memory) {
  if (bound_ == memory) return absl::OkStatus();
  bound_.reset();
  TESSERA_RETURN_IF_ERROR(Bind(memory));
  bound_ = memory;
  return absl::OkStatus();
}

absl::Status ResidentGraph::Bind(const RunMemory& memory) {
  std::vector<KernelCall>& calls = kernels_.calls();
  if (calls.size() > plan_.steps.size()) calls.pop_back();
  TESSERA_RETURN_IF_ERROR(kernels_.Bind(device_, memory));
  FaultRecord* const record = RecordIn(memory.arena);
  for (KernelCall& call : calls) {
    const bool uses_record =
        MayFailLate(call.op, call.context.inputs, device_) || TraitsOf(call.op).skips_after_fault;
    if (uses_record) call.context.fault = FaultSink(record, &call.op);
  }

  BulkCopyParams copy;
  for (size_t i = 0; i < graph_.states.size(); ++i) {
    if (!graph_.states[i].is_written()) continue;
    const ValueId after = graph_.states[i].after;
    const char* value = memory.AddressOf(graph_, plan_.storage[after]);
    const size_t bytes = graph_.values[after].view().bytes();
    if (bytes > 0 && value != memory.states[i])
      copy.ranges.push_back({value, memory.states[i], bytes});
  }
  if (copy.ranges.empty()) return absl::OkStatus();
  if (guarded()) {
    copy.condition = BulkCopyParams::Condition::kUnlessFailed;
    copy.records = {record};
  }
  write_back_ = NewBulkCopyParams(std::move(copy));
  calls.push_back({BulkCopyDef(), NewKernelContext({}, {}, *write_back_)});
  return absl::OkStatus();
}

bool ResidentGraph::FindVariant(const RunMemory& memory) {
  const auto found = std::ranges::find(variants_, memory, &Variant::memory);
  if (found != variants_.end()) {
    std::rotate(variants_.begin(), found, found + 1);
    return true;
  }
  if (variants_.size() == kMaxVariants) variants_.pop_back();
  variants_.push_front({memory});
  return false;
}

bool ResidentGraph::IsWorthCapturing() const {
  return captures_ < int64_t{2 * kMaxVariants} + captured_launches_ / kLaunchesForEachCapture;
}

absl::Status ResidentGraph::Launch(const RunMemory& memory) {
  // While a profiler is attached, launch the kernels one by one so that it sees each.
  if (!can_capture_ || device_.instruments().any()) {
    TESSERA_RETURN_IF_ERROR(BindIfChanged(memory));
    return kernels_.Launch(device_);
  }
  const bool is_repeat = FindVariant(memory);
  std::unique_ptr<CapturedGraph>& captured = variants_.front().captured;
  if (captured != nullptr) {
    TESSERA_ASSIGN_OR_RETURN(const bool launched, captured->Launch());
    ++captured_launches_;
    if (launched) return absl::OkStatus();
    // The capture is stale because the slice has moved to other SMs. That does not mean that
    // capturing is wasteful, so it is not counted against the limit on captures.
    captured = nullptr;
    --captures_;
  }
  TESSERA_RETURN_IF_ERROR(BindIfChanged(memory));
  if (is_repeat && IsWorthCapturing()) {
    ++captures_;
    // Capturing can fail, because an app's kernel may do something that cannot be captured. The
    // error is dropped: if the kernel itself is at fault, the direct launch below reports that.
    captured =
        device_.backend().capturer()->Capture(absl::MakeSpan(kernels_.calls())).value_or(nullptr);
    can_capture_ = captured != nullptr;
  }
  if (captured != nullptr) {
    TESSERA_ASSIGN_OR_RETURN(const bool launched, captured->Launch());
    if (launched) return absl::OkStatus();
  }
  if (++single_launches_ > int64_t{kMaxVariants} + captured_launches_ / kLaunchesForEachCapture) {
    prefers_staging_ = can_capture_;
  }
  return kernels_.Launch(device_);
}

}  // namespace tessera::internal
