// Errors that a kernel finds only after its op has returned.
//
// A device's kernels report into one mailbox, each under a rising sequence number. A device that
// consumes another's data watches that mailbox too, up to the number reached at that moment. So a
// fault marks its own slice and its consumers, and nobody else, at no cost on the device.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tessera/runtime/kernel.h"

namespace tessera::internal {

// The message for a filled-in record.
absl::Status DescribeFault(const FaultRecord& record);

class Mailbox {
 public:
  Mailbox(std::shared_ptr<void> memory, std::string device);

  FaultSink Sink(const OpDef& op, int64_t sequence) const { return {record_, &op, sequence}; }
  // For a host kernel that returned an error.
  void Post(const OpDef& op, int64_t sequence, const absl::Status& status);
  // The report, if there is one with a sequence number of at most `limit`.
  absl::Status Check(int64_t limit);

 private:
  const std::shared_ptr<void> memory_;
  FaultRecord* const record_;
  const std::string device_;
  std::mutex mutex_;
  absl::Status posted_;
};

class FaultWatch {
 public:
  struct Mark {
    std::shared_ptr<Mailbox> mailbox;
    int64_t sequence = 0;
  };

  FaultWatch(Stream& stream, std::string device) : stream_(stream), device_(std::move(device)) {}

  // Call it before launching kernels that may report. It fails only if memory is short.
  absl::StatusOr<Mark> Arm();
  // Watches a mailbox up to a sequence number.
  void Watch(const Mark& mark);
  void Inherit(FaultWatch& source);

  // Call it once the stream has been waited for.
  absl::Status Check();
  // Waits for the stream, then reports a fault and forgets it.
  absl::Status Settle();

 private:
  std::vector<Mark> Marks();

  Stream& stream_;
  const std::string device_;
  std::atomic<bool> watching_ = false;
  std::mutex mutex_;
  Mark own_;
  std::vector<Mark> marks_;
};

}  // namespace tessera::internal
