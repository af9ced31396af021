#include "tessera/runtime/device.h"

#include "tessera/base/status.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

Device::Device(std::shared_ptr<Runtime> runtime, std::shared_ptr<Platform> platform,
               const PhysicalDevice& physical, const LogicalDevice& logical,
               std::shared_ptr<DeviceBackend> backend)
    : is_accelerator_(physical.type != "CPU"),
      properties_(backend->properties()),
      index_(logical.index),
      runtime_(std::move(runtime)),
      instruments_(runtime_->instruments),
      platform_(std::move(platform)),
      physical_(physical),
      name_(logical.name),
      label_(logical.label),
      title_(label_.empty() ? name_ : absl::StrCat(name_, " (", label_, ")")),
      backend_(std::move(backend)),
      stream_(backend_->stream()),
      pool_(Pool::Create(title_, {backend_, &backend_->pages()}, physical.page_bytes,
                         {backend_, &stream_})),
      plans_(std::make_shared<KernelPlans>(*backend_, *pool_)),
      failures_(std::make_shared<UnreadFailures>(title_)),
      faults_(*backend_, failures_) {
  pool_->caches().Add(plans_);
}

// Queued kernels may still use the fault slots.
Device::~Device() { faults_.Drain().IgnoreError(); }

absl::Status ForkedError() {
  return Refused("This context was initialized before the process was forked, and its threads and ",
                 "GPU state do not survive a fork. Fork before the first op or ",
                 "ListLogicalDevices, or start the child with exec.");
}

absl::Status Device::Refusal() const { return forked() ? ForkedError() : Refused(refusal_.load()); }

absl::Status Device::PerformInstrumented(Activity activity, std::string_view name,
                                         absl::FunctionRef<absl::Status()> queue) {
  TESSERA_RETURN_IF_ERROR(instruments_.Permit(activity, *this));
  const Span span(instruments_, activity, *this, name);
  return queue();
}

absl::Status Device::CheckHasPointers() const {
  if (properties_.memory.has_pointers()) return absl::OkStatus();
  return Error(absl::StatusCode::kUnimplemented, "the plug-in of ", title_,
               " does not share its memory. Use a CPU or a GPU, and copy tensors with To.");
}

absl::Status Device::CopyWithin(void* to, const void* from, size_t bytes) {
  if (bytes == 0 || to == from) return absl::OkStatus();
  return Perform(Activity::kCopy, "Copy within",
                 [&] { return stream_.CopyFrom(stream_, to, from, bytes); });
}

absl::StatusOr<BufferRef> Device::TryAllocate(size_t bytes, std::string_view owner) {
  TESSERA_RETURN_IF_ERROR(instruments_.Permit(Activity::kAllocation, *this));
  return pool_->TryAllocate(bytes, owner);
}

absl::Status Device::MakeGuestWait(void* cuda_stream) {
  CudaInterop* cuda = backend_->cuda_interop();
  return cuda != nullptr ? cuda->MakeGuestWait(cuda_stream) : stream_.Synchronize();
}

absl::Status Device::WaitForGuest(void* cuda_stream) {
  CudaInterop* cuda = backend_->cuda_interop();
  return cuda != nullptr ? cuda->WaitForGuest(cuda_stream) : absl::OkStatus();
}

absl::Status Device::Sync() {
  pending_.WaitForEarlier();
  TESSERA_RETURN_IF_ERROR(faults_.Drain());
  return failures_->Take();
}

void Device::Close() {
  pending_.WaitForEarlier();
  faults_.Drain().IgnoreError();
  callbacks_.Join();
  pool_->caches().EvictAll();
  backend_->Close();
  pool_->SetBudget({.reserve = 0, .limit = pool_->budget().limit}).IgnoreError();
}

}  // namespace tessera::internal
