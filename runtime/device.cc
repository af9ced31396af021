#include "tessera/runtime/device.h"

#include "tessera/base/status.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

Device::Device(std::shared_ptr<Runtime> runtime, std::shared_ptr<Platform> platform,
               const PhysicalDevice& physical, const LogicalDevice& logical, Backend backend)
    : is_cpu_(physical.type == "CPU"),
      runs_cuda_(backend.stream->runs_cuda()),
      index_(logical.index),
      runtime_(std::move(runtime)),
      instruments_(runtime_->instruments),
      platform_(std::move(platform)),
      physical_(physical),
      name_(logical.name),
      label_(logical.label),
      title_(label_.empty() ? name_ : absl::StrCat(name_, " (", label_, ")")),
      stream_(std::move(backend.stream)),
      faults_(*stream_, title_),
      pool_(title_, std::move(backend.pages), physical.page_bytes, *stream_) {}

absl::Status ForkedError() {
  return Refused("This context was initialized before the process was forked, and its threads and ",
                 "GPU state do not survive a fork. Fork before the first op or ",
                 "ListLogicalDevices, or start the child with exec.");
}

absl::Status Device::Refusal() const { return forked() ? ForkedError() : Refused(refusal_.load()); }

absl::Status Device::PerformInSight(Activity activity, std::string_view name,
                                    absl::FunctionRef<absl::Status()> queue) {
  TESSERA_RETURN_IF_ERROR(instruments_.Permit(activity, *this));
  const Span span(instruments_, activity, *this, name);
  return queue();
}

absl::Status Device::CopyWithin(void* to, const void* from, size_t bytes) {
  if (bytes == 0 || to == from) return absl::OkStatus();
  return Perform(Activity::kCopy, "Copy within",
                 [&] { return stream_->CopyFrom(*stream_, to, from, bytes); });
}

void Device::WaitForPending() {
  std::unique_lock lock(pending_.mutex);
  const int64_t before = pending_.times_drained;
  pending_.resolved.wait(lock,
                         [&] { return pending_.count == 0 || pending_.times_drained > before; });
}

absl::Status Device::Sync() {
  WaitForPending();
  absl::Status status = faults_.Settle();
  return status.ok() ? failures_.Take() : status;
}

void Device::Close() {
  WaitForPending();
  stream_->Synchronize().IgnoreError();
  callbacks_.Join();
  stream_->Close();
  Pool::Locked pool(pool_);
  pool.SetBudget({.reserve = 0, .limit = pool.budget().limit}).IgnoreError();
  pool.ReleaseIdle();
}

}  // namespace tessera::internal
