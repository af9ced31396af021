// A context's entry in the machine's registry, and the thread that keeps it current.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tessera/device/registry/entry_file.h"
#include "tessera/runtime/context/device_set.h"

namespace tessera::internal {

class Registration {
 public:
  // Serves `tessera resize`. Called on the registration's thread, with no lock held.
  using Resize =
      std::function<absl::Status(const std::string& label, int64_t limit, int64_t reserve)>;

  static absl::StatusOr<std::unique_ptr<Registration>> Create(Resize resize);
  ~Registration();

  // Claims the resources of `planned`, in addition to those that the context holds now. Returns the
  // SMs that each planned device gets.
  absl::StatusOr<std::vector<SmPlacement>> Claim(const std::vector<LogicalDevice>& planned,
                                                 const Machine& machine);
  // Ends a transition: keeps the claims that `running` needs, and releases all others.
  void CommitClaims(const std::vector<RunningDevice>& running, const Machine& machine);
  // Ends the thread. The claims stay.
  void StopServing();
  bool forked() const { return process_.forked(); }

 private:
  Registration(registry::Entry entry, Resize resize);

  void Serve();
  void SampleBusyTime(std::chrono::microseconds elapsed);
  // Writes the slices and their stats to the registry entry, and returns false if that fails. The
  // caller holds `mutex_`.
  bool Publish(const std::function<void(registry::ResizeRequest&)>& with_request = nullptr);
  void AnswerResize(std::unique_lock<std::mutex>& lock);

  const ProcessStamp process_;
  const registry::Entry empty_entry_;
  const registry::EntryKeepAlive presence_;
  const Resize resize_;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // These two have an element for each running device.
  std::vector<DeviceRef> devices_ ABSL_GUARDED_BY(mutex_);
  std::vector<registry::Slice> slices_ ABSL_GUARDED_BY(mutex_);
  std::vector<registry::Slice> pending_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace tessera::internal
