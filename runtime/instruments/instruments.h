// Hooks for the profiler and for injected faults. While no instrument is installed, each hook costs
// one atomic load.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "tessera/base/fork.h"

namespace tessera::internal {

class Device;

enum class Activity { kAllocation, kLaunch, kCopy, kCollective };

// An observer of a context's activities. Its methods may be called on any thread.
class Instrument {
 public:
  using Ending = absl::AnyInvocable<void()>;

  virtual ~Instrument() = default;
  // Called before an activity begins. An error fails that activity.
  virtual absl::Status Permit(Activity, Device&) { return absl::OkStatus(); }
  // Called before work is queued. The returned callback, unless null, is called on the same thread
  // once the work has been queued.
  virtual Ending Begin(Activity, Device&, std::string_view /*name*/) { return nullptr; }
  // Called when a member's collective has been launched or has failed, after waiting from `since`.
  virtual void Waited(Device&, std::string_view /*name*/,
                      std::chrono::steady_clock::time_point /*since*/) {}
};

// The instruments of one context.
class Instruments {
 public:
  using List = std::vector<std::shared_ptr<Instrument>>;

  bool any() const { return any_.load(std::memory_order_relaxed); }
  void Add(std::shared_ptr<Instrument> instrument);
  void Remove(const std::shared_ptr<Instrument>& instrument);
  List list() const;

  absl::Status Permit(Activity activity, Device& device) const {
    return any() ? PermitByEach(activity, device) : absl::OkStatus();
  }

 private:
  absl::Status PermitByEach(Activity activity, Device& device) const;

  std::atomic<bool> any_ = false;
  mutable ForkSafeMutex mutex_;
  List list_ ABSL_GUARDED_BY(mutex_);
};

// Calls each instrument's Begin on construction, and the callbacks that they return on destruction.
class Span {
 public:
  Span(const Instruments& instruments, Activity activity, Device& device, std::string_view name) {
    if (instruments.any()) [[unlikely]]
      Begin(instruments, activity, device, name);
  }
  ~Span() {
    for (Instrument::Ending& end : endings_) end();
  }

 private:
  void Begin(const Instruments& instruments, Activity activity, Device& device,
             std::string_view name);

  std::vector<Instrument::Ending> endings_;
};

}  // namespace tessera::internal
