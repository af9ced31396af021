#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tessera/base/revision.h"
#include "tessera/config/config.h"
#include "tessera/config/device_spec.h"
#include "tessera/runtime/device.h"

namespace tessera {
class Context;
}  // namespace tessera

namespace tessera::internal {

// State that a later layer keeps for each context, with a hook for closing.
class Extension {
 public:
  virtual ~Extension() = default;
  // Must resolve every tensor that the extension left pending, and end its threads.
  virtual void Close() = 0;
};

// The part of a context that ops need. Devices keep it alive after the context has gone.
class Runtime {
 public:
  // "/job:localhost/replica:0/task:0/device:CPU:0", which partial names are merged into.
  static DeviceSpec DefaultSpec();

  std::vector<DeviceRef> devices() const;
  void SetDevices(std::vector<DeviceRef> devices);

  // Parses a device name or a label.
  absl::StatusOr<DeviceSpec> ParseName(std::string_view name) const;
  // Every field of `spec` must be set.
  absl::StatusOr<DeviceRef> Find(const DeviceSpec& spec) const;
  absl::StatusOr<DeviceRef> Find(std::string_view name) const;
  // The first device of `type` if there is one, else the first GPU, else the first CPU.
  DeviceRef DefaultDevice(std::string_view type = "GPU") const;

  void Log(std::string_view line) const;
  void SetLogSink(std::function<void(std::string_view)> sink);

  template <typename T>
  // Returns this context's extension of type T, which is made on first use.
  T& Get() {
    static const size_t slot = NewExtensionSlot();
    Extension* extension = extensions_[slot].load(std::memory_order_acquire);
    if (extension == nullptr) [[unlikely]]
      extension = AddExtension(slot, std::make_unique<T>());
    return static_cast<T&>(*extension);
  }

  void Close();

  void SetSoftPlacement(bool enabled);
  void SetDevicePolicy(DevicePolicy policy);

  // Only the setters above write these two.
  std::atomic<bool> soft_placement = false;
  std::atomic<DevicePolicy> device_policy = DevicePolicy::kSilent;
  // Advances when either of those two settings, or the list of devices, changes.
  Revision placement_revision;
  std::atomic<bool> log_placement = false;
  std::atomic<int64_t> soft_fallbacks = 0;
  std::atomic<int64_t> silent_copies = 0;
  Instruments instruments;
  // Failures of ops that could not be placed.
  UnreadFailures failures;
  // Runs large CPU ops whose inputs arrived late.
  TaskQueue deferred;

 private:
  static size_t NewExtensionSlot();
  // Returns the extension in `slot`, which is another thread's if that thread added one first.
  Extension* AddExtension(size_t slot, std::unique_ptr<Extension> extension);

  mutable std::mutex mutex_;
  std::vector<DeviceRef> devices_ ABSL_GUARDED_BY(mutex_);
  std::function<void(std::string_view)> log_sink_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<Extension>> owned_extensions_ ABSL_GUARDED_BY(mutex_);
  std::atomic<Extension*> extensions_[4] = {};  // One for each type of extension.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

// Both initialize `context` if need be.
absl::StatusOr<std::shared_ptr<Runtime>> RuntimeOf(Context& context);
absl::StatusOr<DeviceRef> FindDevice(Context& context, std::string_view name);

}  // namespace tessera::internal
