#include "tessera/embed/stand_in/run_account.h"

#include <filesystem>

#include "tessera/embed/stand_in/driver.h"

namespace tessera::stand_in {

namespace registry = internal::registry;

RunAccount::RunAccount(Entry entry) : path_(entry.path), last_seen_(std::move(entry)) {}

void RunAccount::Update(const std::function<void(Slice&)>& change) {
  const auto count_own_usage = [&](Entry& entry) {
    std::erase_if(entry.members, [&](const registry::Member& member) { return member.id == id_; });
    Slice& slice = entry.slices.front();
    slice.used_bytes = used_bytes_;
    for (const registry::Member& member : entry.members) slice.used_bytes += member.used_bytes;
    slice.peak_bytes = std::max(slice.peak_bytes, slice.used_bytes);
    entry.members.push_back({id_, used_bytes_});
  };
  bool is_applied = false;
  const auto apply = [&](Entry& entry) {
    if (!entry.is_run) entry = last_seen_;
    count_own_usage(entry);
    change(entry.slices.front());
    count_own_usage(entry);
    last_seen_ = entry;
    is_applied = true;
  };
  const Entry if_damaged = last_seen_;
  if (registry::ChangeEntry(path_, apply, &if_damaged) && presence_.is_held()) return;
  Refuse(CUDA_SUCCESS, "cannot update " + path_ + ", because the run has ended or the file is " +
                           "lost. This process keeps to the run's limit alone, and others may be " +
                           "granted its share. Start the run again to cure that.");
  if (!is_applied) apply(last_seen_);
}

int64_t RunAccount::RoomOnCard() const {
  const Slice& own = last_seen_.slices.front();
  int64_t room = own.device_bytes - own.device_overhead_bytes;
  for (const Entry& entry : registry::ListEntries(std::filesystem::path(path_).parent_path())) {
    if (entry.path == path_) continue;
    for (const Slice& slice : entry.slices) {
      if (slice.uuid == own.uuid) room -= slice.held_bytes();
    }
  }
  return room;
}

bool RunAccount::Charge(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto wanted = static_cast<int64_t>(std::min<size_t>(bytes, size_t{1} << 60));
  bool is_granted = false;
  bool needs_room = false;
  int64_t room = 0;
  const auto charge = [&](Slice& slice) {
    const int64_t total = slice.used_bytes + wanted;
    const bool is_within_limit = total <= slice.limit_bytes;
    if (is_within_limit && total > slice.reserve_bytes && !std::exchange(needs_room, true)) return;
    needs_room = false;
    is_granted = is_within_limit && total <= std::max(slice.reserve_bytes, room);
    if (is_granted) {
      used_bytes_ += wanted;
    } else {
      ++slice.failed_allocations;
    }
  };
  Update(charge);
  if (!needs_room) return is_granted;
  // Memory beyond the run's own reserve is granted only if the other slices' reserves still fit.
  const registry::FileLock folder(std::filesystem::path(path_).parent_path(),
                                  std::chrono::seconds(2));
  room = RoomOnCard();
  Update(charge);
  return is_granted;
}

void RunAccount::Correct(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Update([&](Slice&) { used_bytes_ += bytes; });
}

RunAccount::Usage RunAccount::GetUsage() {
  const std::lock_guard lock(mutex_);
  Update([](Slice&) {});
  const Slice& slice = last_seen_.slices.front();
  return {.limit = static_cast<size_t>(slice.limit_bytes),
          .free = static_cast<size_t>(std::max<int64_t>(0, slice.limit_bytes - slice.used_bytes))};
}

void RunAccount::AddBusyTime(std::chrono::microseconds time) {
  const std::lock_guard lock(mutex_);
  Update([&](Slice& slice) { slice.busy_microseconds += time.count(); });
}

}  // namespace tessera::stand_in
