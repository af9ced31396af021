#include "tessera/collective/matcher.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

constexpr size_t kMaxDroppedInstances = 1 << 16;
// An idle group is kept so that a call that gives its key another size or member can be refused.
constexpr size_t kIdleGroupsKept = 4096;

std::string GroupName(const Terms& request) {
  return request.group_key >= kFirstGroupHandleKey ? "its Group"
                                                   : absl::StrCat("group ", request.group_key);
}

std::string Describe(const TensorTypes& inputs) {
  return absl::StrJoin(inputs, ", ", [](std::string* out, const TensorType& type) {
    absl::StrAppend(out, DTypeName(type.dtype), type.shape.ToString());
  });
}

absl::Status CheckAgreement(const Arrival& first, const Arrival& next) {
  const auto differ = [&](std::string_view what, const auto& of_first, const auto& of_next) {
    return Invalid("the members disagree on the ", what, ": ", first.name, " has ", of_first,
                   ", but ", next.name, " has ", of_next,
                   ". Make every member issue the same collectives in the same order.");
  };
  const Terms& a = first.request;
  const Terms& b = next.request;
  constexpr std::string_view kMerges[] = {"Add", "Mul", "Max", "Min"};
  constexpr std::string_view kFinals[] = {"Id", "Div"};
  if (a.collective != b.collective) return differ("op", NameOf(a.collective), NameOf(b.collective));
  if (first.inputs != next.inputs) {
    return differ("dtype or shape", Describe(first.inputs), Describe(next.inputs));
  }
  if (a.merge != b.merge) {
    return differ("merge op", kMerges[static_cast<int>(a.merge)],
                  kMerges[static_cast<int>(b.merge)]);
  }
  if (a.final != b.final) {
    return differ("final op", kFinals[static_cast<int>(a.final)],
                  kFinals[static_cast<int>(b.final)]);
  }
  return a.root != b.root ? differ("root", a.root, b.root) : absl::OkStatus();
}

// `members` is complete and in rank order.
absl::Status ResolveBroadcastSource(const Arrivals& members) {
  if (members[0]->request.collective != Collective::kBroadcast) return absl::OkStatus();
  std::vector<std::string> sources;
  for (int rank = 0; rank < std::ssize(members); ++rank) {
    Terms& request = members[rank]->request;
    if (request.root >= 0) request.is_source = request.root == rank;
    if (request.is_source) sources.push_back(members[rank]->name);
  }
  if (sources.size() == 1) return absl::OkStatus();
  return Invalid("the members disagree on the root: ",
                 sources.empty() ? "none" : "each of " + absl::StrJoin(sources, ", "),
                 " is the source. Make exactly one the source.");
}

}  // namespace

bool Matcher::Round::Has(MemberId id) const {
  return std::ranges::any_of(members, [&](const auto& member) { return member->id == id; });
}

bool Matcher::Group::IsIdle() const {
  return std::ranges::all_of(instances, [](const auto& entry) { return entry.second.empty(); });
}

// Drops the least recently used idle groups. The groups of Group handles are dropped only by
// Forget.
void Matcher::ForgetOldIdleGroups() {
  if (groups_.size() < 2 * std::max(groups_after_sweep_, kIdleGroupsKept)) return;
  std::vector<std::pair<int64_t, int64_t>> idle;  // The last join, and the key.
  for (const auto& [key, group] : groups_) {
    if (key < kFirstGroupHandleKey && group.IsIdle()) idle.emplace_back(group.last_join, key);
  }
  std::ranges::sort(idle, std::greater());
  for (size_t i = kIdleGroupsKept; i < idle.size(); ++i) groups_.erase(idle[i].second);
  groups_after_sweep_ = groups_.size();
}

bool Matcher::RejectCallOfDroppedRound(const std::shared_ptr<Arrival>& arrival,
                                       Verdicts& verdicts) {
  const auto found = dropped_.find({arrival->request.group_key, arrival->request.instance_key});
  if (found == dropped_.end()) return false;
  DroppedRounds& dropped = found->second;
  const auto has_caught_up = [&](const auto& entry) { return entry.second >= dropped.rounds; };
  const bool all_caught_up = std::ranges::count_if(dropped.calls, has_caught_up) >= dropped.size;
  if (all_caught_up || dropped.calls[arrival->id] >= dropped.rounds) {
    if (all_caught_up || dropped.members_in_doubt) dropped_.erase(found);
    return false;
  }
  ++dropped.calls[arrival->id];
  verdicts.push_back({At("its group had already failed", dropped.cause), {arrival}});
  return true;
}

// A member joins rounds in order, so the rounds that already contain it form a prefix of `rounds`.
Matcher::Round& Matcher::AddToRound(std::deque<Round>& rounds,
                                    const std::shared_ptr<Arrival>& arrival) {
  const auto open = std::ranges::partition_point(
      rounds, [&](const Round& round) { return round.Has(arrival->id); });
  Round& round = open == rounds.end() ? rounds.emplace_back() : *open;
  round.members.reserve(arrival->request.group_size);
  round.members.push_back(arrival);
  return round;
}

absl::Status Matcher::Admit(Group& group, const Arrival& arrival) {
  const Terms& request = arrival.request;
  if (group.members.empty()) {
    group = {request.group_size, arrival.name, arrival.device_type, {}, {}};
  }
  if (request.group_size != group.size) {
    return Error(absl::StatusCode::kInternal, arrival.name, " is joining ", GroupName(request),
                 " with size ", request.group_size, ", but that group has size ", group.size,
                 ", as ", group.first_member,
                 " stated. Give every member the same group_size, or use ", "another group_key.");
  }
  if (arrival.device_type != group.device_type) {
    return Invalid(arrival.name, " is joining ", GroupName(request), ", but ", group.first_member,
                   " is of another type. Use devices of one type in a group.");
  }
  if (group.members.contains(arrival.id)) return absl::OkStatus();
  if (std::ssize(group.members) == group.size) {
    return Invalid(arrival.name, " is joining ", GroupName(request), ", which has its ", group.size,
                   " members already. Use another group_key for another set of devices.");
  }
  group.members[arrival.id] = arrival.name;
  return absl::OkStatus();
}

void Matcher::Join(std::shared_ptr<Arrival> arrival, Clock::time_point now, Verdicts& verdicts) {
  const Terms& request = arrival->request;
  if (const auto aborted = aborted_.find(request.group_key); aborted != aborted_.end()) {
    return verdicts.push_back({aborted->second, {std::move(arrival)}});
  }
  if (RejectCallOfDroppedRound(arrival, verdicts)) return;
  if (const auto incomplete = missing_a_member_.find({request.group_key, request.group_size});
      incomplete != missing_a_member_.end()) {
    return verdicts.push_back({incomplete->second, {std::move(arrival)}});
  }
  ForgetOldIdleGroups();
  Group& group = groups_[request.group_key];
  const absl::Status refusal = Admit(group, *arrival);
  group.last_join = ++joins_;
  const auto instance = group.instances.try_emplace(request.instance_key).first;
  std::deque<Round>& rounds = instance->second;
  Round& round = AddToRound(rounds, arrival);
  if (!refusal.ok()) {
    if (!round.failure.ok()) verdicts.push_back({refusal, {arrival}});
    return FailGroup(request.group_key, refusal, /*members_in_doubt=*/true, verdicts);
  }
  round.deadline = std::min(round.deadline, now + request.timeout);
  const bool complete = std::ssize(round.members) == group.size;

  if (!round.failure.ok()) {
    verdicts.push_back({round.failure, {arrival}});
  } else {
    round.failure = arrival->failure.ok() ? CheckAgreement(*round.members[0], *arrival)
                                          : At(arrival->name + " failed", arrival->failure);
    if (complete && round.failure.ok()) {
      std::ranges::sort(round.members, {}, [](const auto& member) { return member->id; });
      round.failure = ResolveBroadcastSource(round.members);
    }
    if (complete) {
      verdicts.push_back({round.failure, std::move(round.members)});
    } else if (!round.failure.ok()) {
      verdicts.push_back({round.failure, round.members});
    }
  }
  if (!complete) return;
  rounds.pop_front();
  // The most recently finished instance stays in the map, empty, because it is the likeliest to be
  // used next. The one that was kept before it is erased.
  if (!rounds.empty()) return;
  const auto idle = group.instances.find(std::exchange(group.idle_instance, instance->first));
  if (idle != group.instances.end() && idle != instance && idle->second.empty())
    group.instances.erase(idle);
}

void Matcher::FailGroup(int64_t group_key, const absl::Status& cause, bool members_in_doubt,
                        Verdicts& verdicts) {
  const Group group = std::move(groups_.extract(group_key).mapped());
  Verdict verdict = {cause, {}};
  for (const auto& [instance_key, rounds] : group.instances) {
    if (rounds.empty()) continue;
    if (dropped_.size() == kMaxDroppedInstances) dropped_.erase(dropped_.begin());
    DroppedRounds& dropped = dropped_[{group_key, instance_key}];
    dropped.cause = cause;
    dropped.rounds += std::ssize(rounds);
    dropped.members_in_doubt = members_in_doubt;
    for (const Round& round : rounds) {
      for (const auto& member : round.members) {
        ++dropped.calls[member->id];
        dropped.size = std::max(dropped.size, member->request.group_size);
        if (round.failure.ok()) verdict.members.push_back(member);
      }
    }
  }
  verdicts.push_back(std::move(verdict));
}

absl::Status Matcher::Timeout(const Group& group, const Round& round) {
  std::vector<std::string> present;
  std::vector<std::string> absent;
  for (const auto& [id, name] : group.members) (round.Has(id) ? present : absent).push_back(name);
  // In a Group of one process, a member's id is its rank.
  const int64_t key = round.members[0]->request.group_key;
  for (int rank = 0; key >= kFirstGroupHandleKey && key < kFirstWorldKey && rank < group.size;
       ++rank) {
    if (!group.members.contains({0, rank})) absent.push_back(absl::StrCat("rank ", rank));
  }
  auto waited = round.members[0]->request.timeout;
  for (const auto& member : round.members) waited = std::min(waited, member->request.timeout);
  const Terms& request = round.members[0]->request;
  return Error(
      absl::StatusCode::kDeadlineExceeded, "after ", waited.count(), " ms, only ", present.size(),
      " of the ", group.size, " members of ", GroupName(request), " had joined",
      request.group_key >= kFirstGroupHandleKey ? ""
                                                : absl::StrCat(" instance ", request.instance_key),
      ": ", absl::StrJoin(present, ", "),
      absent.empty() ? "" : ". Missing: ", absl::StrJoin(absent, ", "),
      ". Check that each member makes the call",
      key >= kFirstGroupHandleKey ? "" : ", with the same keys", ", or raise the timeout.");
}

Clock::time_point Matcher::Expire(Clock::time_point now, Verdicts& verdicts) {
  Clock::time_point next = Clock::time_point::max();
  std::map<int64_t, absl::Status> overdue;
  for (const auto& [group_key, group] : groups_) {
    for (const auto& [instance_key, rounds] : group.instances) {
      for (const Round& round : rounds) {
        if (round.deadline > now) {
          next = std::min(next, round.deadline);
        } else if (!overdue.contains(group_key)) {
          overdue[group_key] = Timeout(group, round);
        }
      }
    }
  }
  for (const auto& [group_key, cause] : overdue)
    FailGroup(group_key, cause, /*members_in_doubt=*/false, verdicts);
  return next;
}

void Matcher::Abort(int64_t group_key, const absl::Status& cause, Verdicts& verdicts) {
  if (group_key >= kFirstGroupHandleKey) aborted_.emplace(group_key, cause);
  if (groups_.contains(group_key))
    FailGroup(group_key, cause, /*members_in_doubt=*/false, verdicts);
}

void Matcher::AbortAll(const absl::Status& cause, Verdicts& verdicts) {
  while (!groups_.empty())
    FailGroup(groups_.begin()->first, cause, /*members_in_doubt=*/true, verdicts);
  dropped_.clear();
}

void Matcher::HandleLostProcess(int process, const absl::Status& cause,
                                absl::FunctionRef<bool(int, const std::string&)> may_need_process,
                                Verdicts& verdicts) {
  std::vector<int64_t> keys;
  for (const auto& [key, group] : groups_) {
    const bool had_member_there = std::ranges::any_of(
        group.members, [&](const auto& member) { return member.first.process == process; });
    if (had_member_there) missing_a_member_[{key, group.size}] = cause;
    if (had_member_there ||
        (std::ssize(group.members) < group.size && may_need_process(group.size, group.device_type)))
      keys.push_back(key);
  }
  for (const int64_t key : keys) FailGroup(key, cause, /*members_in_doubt=*/true, verdicts);
}

void Matcher::Forget(int64_t group_key) {
  // Other ranks may still hold a world group.
  if (group_key < kFirstWorldKey) {
    aborted_.erase(group_key);
    dropped_.erase(dropped_.lower_bound({group_key, INT64_MIN}),
                   dropped_.upper_bound({group_key, INT64_MAX}));
  }
  const auto found = groups_.find(group_key);
  if (found != groups_.end() && found->second.IsIdle()) groups_.erase(found);
}

}  // namespace tessera::internal
