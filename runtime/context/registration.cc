#include "tessera/runtime/context/registration.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "tessera/base/status.h"
#include "tessera/device/registry/admission.h"
#include "tessera/device/registry/registry.h"

namespace tessera::internal {
namespace {

using registry::Slice;

constexpr std::chrono::milliseconds kSamplePeriod(20);
constexpr int kSamplesPerUpdate = 5;

// Lets each wanted slice keep the SM groups of the held slice that it replaces, if it asks for the
// same SM count. As in Transition, slices match by device and label, and unlabelled ones in order.
void KeepGrantedSms(const std::vector<Slice>& held, std::vector<Slice>& wanted) {
  std::multimap<std::pair<std::string, std::string>, const Slice*> unmatched;
  for (const Slice& slice : held) unmatched.insert({{slice.uuid, slice.label}, &slice});
  for (Slice& slice : wanted) {
    const auto [old, end] = unmatched.equal_range({slice.uuid, slice.label});
    if (old == end) continue;
    if (old->second->sm_count_asked == slice.sm_count_asked)
      slice.sm_groups = old->second->sm_groups;
    unmatched.erase(old);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Registration>> Registration::Create(Resize resize) {
  TESSERA_ASSIGN_OR_RETURN(const auto locked, registry::Registry::Lock());
  registry::Entry entry = {.pid = getpid(), .process = program_invocation_short_name};
  TESSERA_RETURN_IF_ERROR(locked->Add(entry));
  std::unique_ptr<Registration> made(new Registration(entry, std::move(resize)));
  if (!made->presence_.is_held()) return registry::RegistryError(entry.path);
  try {
    made->thread_ = std::thread(&Registration::Serve, made.get());
  } catch (const std::system_error& error) {
    return Exhausted("machine_wide needs a thread: ", error.what(), ". Raise ulimit -u.");
  }
  return made;
}

Registration::Registration(registry::Entry entry, Resize resize)
    : empty_entry_(std::move(entry)),
      presence_(empty_entry_.path, registry::kOwnerId),
      resize_(std::move(resize)) {}

Registration::~Registration() {
  StopServing();
  unlink(empty_entry_.path.c_str());
}

void Registration::StopServing() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_all();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::vector<SmPlacement>> Registration::Claim(
    const std::vector<LogicalDevice>& planned, const Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(const auto locked, registry::Registry::Lock());
  std::vector<registry::Entry> others = locked->List();
  std::erase_if(others, [&](const auto& entry) { return entry.path == empty_entry_.path; });
  const std::lock_guard lock(mutex_);
  std::vector<Slice> wanted = registry::ToSlices(planned, machine);
  KeepGrantedSms(slices_, wanted);
  TESSERA_RETURN_IF_ERROR(registry::Admit(wanted, others));
  std::vector<SmPlacement> placements;
  for (Slice& slice : wanted) {
    slice.pending = true;
    placements.push_back({registry::ToSmSet(slice.sm_groups), registry::HeldSms(slice, others)});
  }
  pending_ = std::move(wanted);
  if (Publish()) return placements;
  const absl::Status error = registry::RegistryError(empty_entry_.path);
  pending_.clear();
  return error;
}

void Registration::CommitClaims(const std::vector<RunningDevice>& running, const Machine& machine) {
  std::vector<LogicalDevice> logical;
  std::vector<DeviceRef> devices;
  for (const RunningDevice& each : running) {
    logical.push_back(each.logical);
    devices.push_back(each.device);
  }
  std::vector<Slice> slices = registry::ToSlices(logical, machine);
  const std::lock_guard lock(mutex_);
  std::map<const Device*, int64_t> busy;
  for (size_t i = 0; i < devices_.size(); ++i)
    busy[devices_[i].get()] = slices_[i].busy_microseconds;
  for (size_t i = 0; i < running.size(); ++i) {
    slices[i].reserve_bytes = logical[i].memory_reserve_bytes;
    slices[i].sm_groups = registry::ToGroups(running[i].placement.granted);
    slices[i].busy_microseconds = busy[devices[i].get()];
  }
  devices_.swap(devices);
  slices_.swap(slices);
  pending_.clear();
  // If this fails, the entry claims too much until the thread's next update.
  Publish();
}

bool Registration::Publish(const std::function<void(registry::ResizeRequest&)>& with_request) {
  for (size_t i = 0; i < devices_.size(); ++i) {
    const PoolStats stats = devices_[i]->pool().Stats();
    slices_[i].used_bytes = stats.current(PoolStats::kAllocatedBytes);
    slices_[i].peak_bytes = stats.peak(PoolStats::kAllocatedBytes);
    slices_[i].failed_allocations = stats.ooms;
    slices_[i].sm_count = devices_[i]->backend().sm_count();
  }
  const auto change = [&](registry::Entry& entry) {
    entry.slices = slices_;
    entry.slices.insert(entry.slices.end(), pending_.begin(), pending_.end());
    if (with_request) with_request(entry.resize);
  };
  return registry::ChangeEntry(empty_entry_.path, change, &empty_entry_);
}

void Registration::SampleBusyTime(std::chrono::microseconds elapsed) {
  for (size_t i = 0; i < devices_.size(); ++i) {
    if (devices_[i]->backend().IsBusy()) slices_[i].busy_microseconds += elapsed.count();
  }
}

void Registration::AnswerResize(std::unique_lock<std::mutex>& lock) {
  std::optional<registry::ResizeRequest> taken;
  const bool is_stored = Publish([&](registry::ResizeRequest& request) {
    if (request.id == 0 || std::exchange(request.is_taken, true)) return;
    // `tessera resize` holds the file lock while it waits for the answer. If this thread can take
    // the lock, the command was interrupted, and its request is dropped.
    if (!registry::FileLock(empty_entry_.path, {}).is_held()) taken = request;
  });
  if (!is_stored || !taken) return;
  lock.unlock();
  const absl::Status status = resize_(taken->label, taken->limit_bytes, taken->reserve_bytes);
  lock.lock();
  Publish([&](registry::ResizeRequest& request) {
    if (request.id != taken->id) return;
    request.is_answered = true;
    request.error = status.message();
  });
}

void Registration::Serve() {
  using Clock = std::chrono::steady_clock;
  std::unique_lock lock(mutex_);
  for (int64_t sample = 1;; ++sample) {
    const Clock::time_point start = Clock::now();
    if (wake_.wait_for(lock, kSamplePeriod, [&] { return is_stopping_; })) return;
    SampleBusyTime(std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start));
    if (sample % kSamplesPerUpdate == 0) AnswerResize(lock);
  }
}

}  // namespace tessera::internal
