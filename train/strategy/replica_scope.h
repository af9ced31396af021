#pragma once

#include "tessera/runtime/device_scope.h"
#include "tessera/train/replica.h"

namespace tessera::internal {

// Makes a replica current, and places ops on its device.
class ReplicaScope {
 public:
  ReplicaScope(Context& context, const Replica& replica);
  ~ReplicaScope();

 private:
  const DeviceScope device_;
  const Replica* const outer_;
  const bool outer_is_chosen_in_trace_;
};

// 0 outside Strategy::Run. Unlike CurrentReplica, this makes a trace depend only on the replica's
// index.
int CurrentReplicaIndex();

// A seed for one purpose, unrelated to those of other purposes.
uint64_t DeriveSeed(uint64_t seed, uint64_t purpose);

}  // namespace tessera::internal
