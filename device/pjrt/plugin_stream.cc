#include "tessera/device/pjrt/plugin_stream.h"

#include <algorithm>

#include "tessera/base/status.h"

namespace tessera::internal::pjrt {
namespace {

// Queued work keeps its buffers alive, so a caller blocks once more than this many executions and
// copies are unfinished.
constexpr size_t kMaxUnfinished = 64;

class AllOf final : public Event {
 public:
  explicit AllOf(std::deque<std::shared_ptr<Event>> events) : events_(std::move(events)) {}

  bool IsDone() override { return std::ranges::all_of(events_, &Event::IsDone); }
  absl::Status Wait() override {
    absl::Status status;
    for (const std::shared_ptr<Event>& event : events_) status.Update(event->Wait());
    return status;
  }

 private:
  const std::deque<std::shared_ptr<Event>> events_;
};

}  // namespace

void PluginStream::ForgetFinished() {
  while (!unfinished_.empty() && unfinished_.front()->IsDone()) {
    unreported_failure_.Update(unfinished_.front()->Wait());
    unfinished_.pop_front();
  }
}

absl::Status PluginStream::Track(std::shared_ptr<Event> done) {
  if (done->IsDone()) return done->Wait();
  std::unique_lock lock(mutex_);
  ForgetFinished();
  unfinished_.push_back(std::move(done));
  if (unfinished_.size() <= kMaxUnfinished) return absl::OkStatus();
  const std::shared_ptr<Event> oldest = unfinished_.front();
  lock.unlock();
  oldest->Wait().IgnoreError();  // Synchronize reports the failure, if any.
  return absl::OkStatus();
}

absl::Status PluginStream::Upload(void* to, DType dtype, const void* from, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  TESSERA_ASSIGN_OR_RETURN(Array array, client_.Upload(device_, dtype, from, bytes));
  return arrays_.Write(to, std::move(array));
}

absl::Status PluginStream::CopyFromHost(void* to, const void* from, size_t bytes) {
  return Upload(to, DType::kUInt8, from, bytes);
}

absl::Status PluginStream::CopyTensorFromHost(const TensorView& to, const void* from) {
  return Upload(to.data, to.dtype, from, to.bytes());
}

absl::Status PluginStream::CopyToHost(void* to, const void* from, size_t bytes) {
  return bytes == 0 ? absl::OkStatus() : arrays_.CopyToHost(to, from, bytes);
}

absl::Status PluginStream::CopyFrom(Stream& source, void* to, const void* from, size_t bytes) {
  auto& other = static_cast<PluginStream&>(source);
  TESSERA_ASSIGN_OR_RETURN(Array array, other.arrays_.Read(from, bytes, std::nullopt));
  // On one device, two ranges can share an array, since it never changes.
  if (other.device_ != device_) {
    TESSERA_ASSIGN_OR_RETURN(Queued copy, client_.CopyTo(device_, array));
    TESSERA_RETURN_IF_ERROR(Track(std::move(copy.done)));
    array.buffer = std::move(copy.results[0]);
  }
  return arrays_.Write(to, std::move(array));
}

absl::StatusOr<std::shared_ptr<Event>> PluginStream::Record() {
  const std::lock_guard lock(mutex_);
  ForgetFinished();
  return std::make_shared<AllOf>(unfinished_);
}

absl::Status PluginStream::Synchronize() {
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> done, Record());
  absl::Status status = done->Wait();
  const std::lock_guard lock(mutex_);
  ForgetFinished();
  status.Update(std::exchange(unreported_failure_, absl::OkStatus()));
  return status;
}

bool PluginStream::IsIdle() {
  const std::lock_guard lock(mutex_);
  ForgetFinished();
  return unfinished_.empty();
}

}  // namespace tessera::internal::pjrt
