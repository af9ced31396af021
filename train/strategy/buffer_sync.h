#pragma once

#include <vector>

#include "tessera/collective/group.h"
#include "tessera/train/module.h"

namespace tessera::internal {

// Keeps the parameters that are not trainable equal on all replicas. A value that a step has
// changed is taken from the lowest rank that changed it. Unchanged values, such as a frozen
// backbone, are not sent.
class BufferSync {
 public:
  // `group` is null if there is only one replica.
  void SetGroup(Context& context, const Group* group);
  // Starts tracking changes. The replicas' current values must be equal.
  void Watch(const Module& model);
  void Clear() { watched_.clear(); }

  // Every process must call this, outside the replicas' steps.
  absl::Status Synchronize();

 private:
  struct Watched {
    NamedParameter named;
    // One for each replica. Holding a snapshot prevents in-place updates, so any update gives the
    // variable a different tensor, which is how a change is detected.
    std::vector<Tensor> snapshots{};
  };

  static void TakeSnapshots(Watched& watched);
  bool spans_processes() const { return group_->size() > std::ssize(group_->devices()); }
  // For each watched parameter, the lowest rank that has changed it, or the size of the group.
  absl::StatusOr<std::vector<int32_t>> FindSources() const;
  absl::Status Broadcast(const Parameter& parameter, int source) const;

  Context* context_ = nullptr;
  const Group* group_ = nullptr;
  std::vector<Watched> watched_;
};

}  // namespace tessera::internal
