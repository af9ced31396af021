// Decides which members' calls belong to the same collective, and whether they agree. The matcher
// has no threads, locks or tensors.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tessera/collective/request.h"

namespace tessera::internal {

using Clock = std::chrono::steady_clock;

struct MemberId {
  auto operator<=>(const MemberId&) const = default;

  int process = 0;
  int device = 0;
};

// One member's call, with its inputs ready or failed.
struct Arrival {
  MemberId id;
  std::string name;  // For messages.
  std::string device_type;
  Terms request;
  TensorTypes inputs{};
  absl::Status failure{};
};
using Arrivals = std::vector<std::shared_ptr<Arrival>>;

// The matcher's decision. If `status` is OK, `members` is a whole group in rank order, ready to be
// launched. Otherwise `members` are calls that must fail with `status`.
struct Verdict {
  absl::Status status;
  Arrivals members;
};
using Verdicts = absl::InlinedVector<Verdict, 1>;

class Matcher {
 public:
  void Join(std::shared_ptr<Arrival> arrival, Clock::time_point now, Verdicts& verdicts);
  // Fails what has waited too long, and returns when to call again.
  Clock::time_point Expire(Clock::time_point now, Verdicts& verdicts);
  void Abort(int64_t group_key, const absl::Status& cause, Verdicts& verdicts);
  bool IsAborted(int64_t group_key) const { return aborted_.contains(group_key); }
  void AbortAll(const absl::Status& cause, Verdicts& verdicts);
  // Fails the groups that have a member in `process`, which is gone. Also fails each group whose
  // members are not all known yet, if `may_need_process` returns true for its size and device type.
  void HandleLostProcess(int process, const absl::Status& cause,
                         absl::FunctionRef<bool(int, const std::string&)> may_need_process,
                         Verdicts& verdicts);
  // Drops a group that no call waits in.
  void Forget(int64_t group_key);

 private:
  // Every member's nth call with one group key and instance key.
  struct Round {
    bool Has(MemberId id) const;

    Arrivals members;
    Clock::time_point deadline = Clock::time_point::max();
    // Once set, members fail as they arrive. The round stays, so that later ones stay in step.
    absl::Status failure;
  };
  struct Group {
    int size = 0;
    std::string first_member;
    std::string device_type;
    std::map<MemberId, std::string> members;
    std::map<int64_t, std::deque<Round>> instances;
    int64_t idle_instance = 0;
    int64_t last_join = 0;  // The matcher's count of joins at the time.

    // Whether no call is waiting in the group.
    bool IsIdle() const;
  };
  // The rounds of one instance that were dropped when their group failed. A member that had not yet
  // joined them all has its next calls rejected, one for each round that it missed, so that every
  // member's nth call still matches the others'.
  struct DroppedRounds {
    absl::Status cause;
    int size = 0;
    int64_t rounds = 0;
    std::map<MemberId, int64_t> calls;
    // True if the group's membership is uncertain, so that some of the callers that are still
    // expected may never call. The record is then erased as soon as a member that has caught up
    // calls again.
    bool members_in_doubt = false;
  };

  bool RejectCallOfDroppedRound(const std::shared_ptr<Arrival>& arrival, Verdicts& verdicts);
  static absl::Status Admit(Group& group, const Arrival& arrival);
  static absl::Status Timeout(const Group& group, const Round& round);
  // Returns the round that `arrival` is now in.
  static Round& AddToRound(std::deque<Round>& rounds, const std::shared_ptr<Arrival>& arrival);
  void FailGroup(int64_t group_key, const absl::Status& cause, bool members_in_doubt,
                 Verdicts& verdicts);
  void ForgetOldIdleGroups();

  std::map<int64_t, Group> groups_;
  int64_t joins_ = 0;
  size_t groups_after_sweep_ = 0;
  std::map<std::pair<int64_t, int64_t>, DroppedRounds> dropped_;  // By group key and instance key.
  // The groups of Group handles stay aborted, so that a member that calls late still gets the
  // error.
  std::map<int64_t, absl::Status> aborted_;
  // Pairs of group key and group size that can no longer be used, because a member's process is
  // gone.
  std::map<std::pair<int64_t, int>, absl::Status> missing_a_member_;
};

}  // namespace tessera::internal
