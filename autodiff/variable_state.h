#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "tessera/runtime/tensor/late_error_watch.h"

namespace tessera::internal {

// Holds the failure of an update that was pending and then failed. Thread-safe.
class DroppedUpdate {
 public:
  void Set(std::shared_ptr<Failure> failure);
  // Returns the failure, or OK, and clears it.
  absl::Status Take();

 private:
  std::mutex mutex_;
  std::shared_ptr<Failure> failure_ ABSL_GUARDED_BY(mutex_);
};

class VariableState {
 public:
  VariableState(Tensor initial, bool trainable);

  // These two take the mutex.
  Tensor Snapshot();
  // Waits for pending updates. If one has failed, returns that failure, which is reported only
  // once.
  absl::Status AwaitUpdates();

  const DeviceRef device;
  const DType dtype;
  const Shape shape;
  const bool trainable;

  // Guards the members below. A writer holds it from reading the old value until the new one is
  // set. Lock several variables in the order of their addresses.
  std::shared_mutex mutex;
  // A failed tensor only if the initial value was. Its storage is overwritten only if IsExclusive.
  Tensor value;
  std::shared_ptr<DroppedUpdate> dropped;  // Null until an update has been pending.
};

using VariableRef = std::shared_ptr<VariableState>;

}  // namespace tessera::internal
