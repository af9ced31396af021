#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"

namespace tessera::internal {

// The first cause of a failure, shared by every tensor that the failure has propagated to.
struct Failure {
  const absl::Status& Read() {
    seen.store(true, std::memory_order_relaxed);
    return status;
  }

  const absl::Status status;
  std::atomic<bool> seen = false;
};

// Keeps failures so that Sync can report those that the app never reads. Thread-safe.
class UnreadFailures {
 public:
  explicit UnreadFailures(std::string device_title = "") : device_title_(std::move(device_title)) {}

  const std::string& device_title() const { return device_title_; }
  std::shared_ptr<Failure> Add(absl::Status status);
  // Returns the earliest failure that nobody has read, or OK, and forgets all failures.
  absl::Status Take();

 private:
  const std::string device_title_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Failure>> failures_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal
