// The conditions under which a trace is valid, beyond its arguments and its variables' values.
//
// Any of tessera's own state that a traced body can read on the host must be declared here by the
// code that reads it. The trace is then used only while that state is as it was.
#pragma once

#include <functional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tessera/base/revision.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {

class Assumptions {
 public:
  // The assumptions of the trace that this thread is making, or null.
  static Assumptions* Current();

  // For state that threads share. Once `revision` advances, the trace is permanently stale.
  void DependOn(const Revision& revision);
  // For state of the calling thread: `condition` is checked before each replay. Of several
  // conditions with the same `topic`, only the first is kept.
  void Require(const void* topic, std::function<bool()> condition);
  // Call when the body has done something that a replay cannot repeat. The trace then serves only
  // the current call.
  void ForbidReplay() { forbids_replay_ = true; }

  bool AreStale() const;
  bool HoldOnThisThread() const;

 private:
  absl::flat_hash_set<const void*> seen_;
  std::vector<Revision::Snapshot> revisions_;
  std::vector<std::function<bool()>> conditions_;
  bool forbids_replay_ = false;
};

// Does nothing unless this thread is tracing.
inline void TraceDependsOn(const Revision& revision) {
  if (this_thread.is_tracing()) Assumptions::Current()->DependOn(revision);
}

}  // namespace tessera::internal
