#pragma once

#include <deque>
#include <mutex>

#include "tessera/device/pjrt/array_table.h"

namespace tessera::internal::pjrt {

// PJRT has no streams: a plug-in starts each execution or copy once its input buffers are ready. So
// WaitFor has nothing to do, and this class only tracks which work is unfinished.
class PluginStream final : public Stream {
 public:
  PluginStream(const Client& client, PJRT_Device* device)
      : client_(client), device_(device), arrays_(client, device) {}

  ArrayTable& arrays() { return arrays_; }
  // Adds queued work to the stream. Returns the work's error if it has already failed.
  absl::Status Track(std::shared_ptr<Event> done);

  absl::Status CopyFromHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyTensorFromHost(const TensorView& to, const void* from) override;
  absl::Status CopyToHost(void* to, const void* from, size_t bytes) override;
  absl::Status CopyFrom(Stream& source, void* to, const void* from, size_t bytes) override;
  absl::StatusOr<std::shared_ptr<Event>> Record() override;
  absl::Status WaitFor(const std::shared_ptr<Event>&) override { return absl::OkStatus(); }
  absl::Status Synchronize() override;
  bool IsIdle() override;

 private:
  absl::Status Upload(void* to, DType dtype, const void* from, size_t bytes);
  void ForgetFinished() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Client& client_;
  PJRT_Device* const device_;
  ArrayTable arrays_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Event>> unfinished_ ABSL_GUARDED_BY(mutex_);
  absl::Status unreported_failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal::pjrt
