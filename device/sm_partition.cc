#include "tessera/device/sm_partition.h"

#include <vector>

#include "tessera/base/status.h"
#include "tessera/config/sm_grants.h"

namespace tessera::internal {

SmPartition::SmPartition(int sm_count, int granularity, int groups)
    : sm_count_(sm_count), granularity_(granularity), groups_(groups) {
  for (int i = 0; i < groups; ++i) all_.set(i);
  all_[groups] = sm_count > groups * granularity;
}

SmAssignment SmPartition::AssignmentOf(const SmSet& sms, int priority) const {
  const bool remainder = sms[groups_];
  const SmShare share = {static_cast<int>(sms.count()) - remainder,
                         remainder ? sm_count_ - groups_ * granularity_ : 0};
  return {sms, sms == all_, share.Count(granularity_), priority};
}

SmSet SmPartition::Unclaimed(const Entries& entries) const {
  SmSet free = all_;
  for (const auto& [user, entry] : entries) {
    if (entry.sms_asked > 0) free &= ~entry.assignment.sms;
  }
  return free;
}

std::optional<std::vector<SmSet>> SmPartition::Choose(const std::vector<int>& asked,
                                                      SmSet& free) const {
  const int free_groups = static_cast<int>(free.count()) - free[groups_];
  SmShare left = {free_groups, AssignmentOf(free, 0).sm_count - free_groups * granularity_};
  const auto grants = groups_ == 0 ? std::nullopt : GrantSms(asked, granularity_, left);
  if (!grants) return std::nullopt;
  std::vector<SmSet> chosen;
  int group = 0;
  for (const SmShare& grant : *grants) {
    SmSet& sms = chosen.emplace_back();
    for (; static_cast<int>(sms.count()) < grant.groups; ++group) sms[group] = free[group];
    sms[groups_] = grant.remainder > 0;
    free &= ~sms;
  }
  return chosen;
}

absl::Status SmPartition::Grant(const std::vector<Entry*>& askers, SmSet& free) const {
  if (askers.empty()) return absl::OkStatus();
  std::vector<int> asked;
  std::string who;
  for (const Entry* entry : askers) {
    asked.push_back(entry->sms_asked);
    absl::StrAppend(&who, who.empty() ? "" : ", ", entry->sms_asked, " SMs for ", entry->name);
  }
  const std::optional<std::vector<SmSet>> chosen = Choose(asked, free);
  if (!chosen) {
    return Exhausted("Cannot grant ", who, ": other slices in this process leave ",
                     AssignmentOf(free, 0).sm_count, " of the card's ", sm_count_,
                     ". Ask for fewer, or close the other context.");
  }
  for (size_t i = 0; i < askers.size(); ++i) {
    askers[i]->assignment = AssignmentOf((*chosen)[i], askers[i]->assignment.priority);
  }
  return absl::OkStatus();
}

absl::Status SmPartition::AssignSharers(Entries& next, const SmSet& free) const {
  for (auto& [user, entry] : next) {
    if (entry.sms_asked > 0) continue;
    if (free.none()) {
      return Exhausted(entry.name, " shares the card's SMs and would be left with none. Lower an ",
                       "sm_count, here or in this process's other contexts.");
    }
    // A pinned slice cannot move, so it keeps its SMs if they are all still shared, even when more
    // are available.
    const bool stays =
        !entry.pin.expired() && entry.assignment.sms.any() && (entry.assignment.sms & ~free).none();
    if (stays) continue;
    const SmSet unheld = free & ~entry.held_elsewhere;
    entry.assignment = AssignmentOf(unheld.any() ? unheld : free, entry.assignment.priority);
  }
  return absl::OkStatus();
}

absl::Status SmPartition::MoveTo(Entries next) {
  std::vector<absl::AnyInvocable<void()>> moves;
  for (const auto& [user, entry] : next) {
    const auto old = entries_.find(user);
    if (old != entries_.end() && old->second.assignment == entry.assignment) continue;
    if (!entry.pin.expired()) {
      return Refused(entry.name, " would have to change its SMs or priority, but it has lent out ",
                     "its stream. Release the loan first, or grant SMs before lending.");
    }
    TESSERA_ASSIGN_OR_RETURN(moves.emplace_back(),
                             At(entry.name, user->PrepareMove(entry.assignment)));
  }
  for (auto& move : moves) move();
  entries_ = std::move(next);
  return absl::OkStatus();
}

absl::Status SmPartition::Assign(const ComputeShares& shares) {
  const std::lock_guard lock(mutex_);
  Entries next = entries_;
  std::vector<Entry*> askers;
  for (const auto& [backend, device, placement] : shares.shares) {
    auto* user = dynamic_cast<SmUser*>(backend);
    Entry& entry = next[user];
    if (device == nullptr) {
      if (!entry.pin.expired()) {
        return Refused("Cannot remove ", entry.name,
                       ": it has lent out its stream. Release the loan first.");
      }
      next.erase(user);
      continue;
    }
    entry.name =
        device->label.empty() ? device->name : absl::StrCat(device->name, " (", device->label, ")");
    entry.assignment.priority = device->priority;
    entry.held_elsewhere = placement.held_elsewhere;
    if (placement.granted.any()) {
      entry.sms_asked = device->sm_count_asked;
      entry.assignment = AssignmentOf(placement.granted, device->priority);
      continue;
    }
    if (std::exchange(entry.sms_asked, device->sm_count_asked) == device->sm_count_asked) continue;
    entry.assignment.sms.reset();
    if (entry.sms_asked > 0) askers.push_back(&entry);
  }
  // Check for overlaps, because the registry may have granted SMs that are held by a context of
  // this process that does not use the registry.
  SmSet seen;
  for (const auto& [user, entry] : next) {
    if (entry.sms_asked == 0) continue;
    if ((seen & entry.assignment.sms).any()) {
      return Exhausted("The SMs of ", entry.name, " would be granted twice in this process. Set ",
                       "machine_wide in all of its contexts, or in none.");
    }
    seen |= entry.assignment.sms;
  }
  SmSet free = Unclaimed(next);
  TESSERA_RETURN_IF_ERROR(Grant(askers, free));
  TESSERA_RETURN_IF_ERROR(AssignSharers(next, free));
  return MoveTo(std::move(next));
}

void SmPartition::Leave(SmUser* user) {
  const std::lock_guard lock(mutex_);
  const Entries::node_type left = entries_.extract(user);
  if (left.empty() || left.mapped().sms_asked == 0) return;
  // If this fails, the others keep working on the SMs that they have.
  Entries next = entries_;
  if (AssignSharers(next, Unclaimed(next)).ok()) MoveTo(std::move(next)).IgnoreError();
}

std::shared_ptr<void> SmPartition::Pin(SmUser* user) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(user);
  if (found == entries_.end()) return nullptr;
  std::shared_ptr<void> pin = found->second.pin.lock();
  if (pin == nullptr) found->second.pin = pin = std::make_shared<char>();
  return pin;
}

}  // namespace tessera::internal
