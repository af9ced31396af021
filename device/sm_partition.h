// Who runs on which SMs of one card, across every context in the process.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "tessera/device/backend.h"

namespace tessera::internal {

struct SmAssignment {
  bool operator==(const SmAssignment&) const = default;

  SmSet sms;
  bool whole_card = true;
  int sm_count = 0;
  int priority = 0;
};

// A back end that can be moved between SMs.
class SmUser {
 public:
  // Performs every step of a move that can fail, and returns a function that commits the move.
  virtual absl::StatusOr<absl::AnyInvocable<void()>> PrepareMove(
      const SmAssignment& assignment) = 0;

 protected:
  ~SmUser() = default;
};

class SmPartition {
 public:
  SmPartition(int sm_count, int granularity, int groups);

  // Grants SMs to the back ends that ask for some, and moves the back ends that share SMs to those
  // that remain. Every back end must be an SmUser.
  absl::Status Assign(const ComputeShares& shares);
  // Removes `user`, and gives its granted SMs to the back ends that share.
  void Leave(SmUser* user);
  // Keeps `user` on its current SMs, at its current priority, while the result lives.
  std::shared_ptr<void> Pin(SmUser* user);

  SmAssignment WholeCard() const { return AssignmentOf(all_, 0); }
  SmAssignment AssignmentOf(const SmSet& sms, int priority) const;
  // Chooses a set of SMs for each count in `asked`, and removes those sets from `free`. Returns
  // nullopt, leaving `free` unchanged, if they do not all fit.
  std::optional<std::vector<SmSet>> Choose(const std::vector<int>& asked, SmSet& free) const;

 private:
  struct Entry {
    std::string name;
    int sms_asked = 0;
    SmAssignment assignment;
    SmSet held_elsewhere;
    std::weak_ptr<void> pin;
  };
  using Entries = std::map<SmUser*, Entry>;

  absl::Status Grant(const std::vector<Entry*>& askers, SmSet& free) const;
  absl::Status AssignSharers(Entries& next, const SmSet& free) const;
  absl::Status MoveTo(Entries next);
  SmSet Unclaimed(const Entries& entries) const;

  const int sm_count_;
  const int granularity_;
  const int groups_;
  SmSet all_;
  std::mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal
