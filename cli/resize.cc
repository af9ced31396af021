// `tessera resize`. The limit of a `tessera run` is stored in its registry entry, and is changed
// there. The limit of an app that embeds tessera is in the app's own pool, so the app is sent a
// request.
#include <unistd.h>

#include <thread>

#include "absl/strings/str_join.h"
#include "cli/setup.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/device/registry/admission.h"
#include "tessera/device/registry/registry.h"

namespace tessera::cli {
namespace {

namespace registry = internal::registry;
using internal::Invalid;
using internal::Refused;
using registry::Entry;
using registry::Slice;

constexpr std::chrono::seconds kLongestWaitForNotice(5);
constexpr std::chrono::seconds kLongestWaitForAnswer(60);

// Removes the entry that has the labelled slice from `entries`, and returns it with only that
// slice.
absl::StatusOr<Entry> TakeTarget(const Flags& flags, std::vector<Entry>& entries) {
  const std::string& label = *flags.budgets.label;
  std::vector<std::string> labels;
  std::vector<std::string> holders;
  Entry target;
  for (const Entry& entry : entries) {
    if (flags.pid && entry.pid != *flags.pid) continue;
    for (const Slice& slice : entry.slices) {
      if (slice.label.empty() || slice.pending) continue;
      labels.push_back(slice.label);
      if (slice.label != label || target.path == entry.path) continue;
      holders.push_back(registry::DescribeHolder(entry, slice));
      target = entry;
      target.slices = {slice};
    }
  }
  if (holders.empty()) {
    return internal::Error(
        absl::StatusCode::kNotFound, "No live slice has the label ", internal::Quoted(label),
        flags.pid ? " in that process. " : ". ",
        labels.empty() ? "Start one with tessera run, or set machine_wide in an app's config."
                       : internal::Suggest(label, labels));
  }
  if (holders.size() > 1) {
    return Invalid("Several slices have that label: ", absl::StrJoin(holders, ", "),
                   ". Add --pid.");
  }
  std::erase_if(entries, [&](const Entry& entry) { return entry.path == target.path; });
  return target;
}

// Returns `slice` with the new limit. A reserve that equalled the old limit becomes the new limit.
absl::StatusOr<Slice> Resized(Slice slice, const MemorySize& size) {
  const int64_t usable = slice.device_bytes - slice.device_overhead_bytes;
  int64_t limit = size.BytesOf(slice.device_bytes);
  if (size.is_percent() && limit <= slice.device_bytes) limit = std::min(limit, usable);
  if (limit <= 0 || limit > usable) {
    return Invalid("--memory must be above 0, and fit the device. Give at most ", usable >> 20,
                   "MiB.");
  }
  const bool reserves_all = slice.reserve_bytes > 0 && slice.reserve_bytes == slice.limit_bytes;
  slice.reserve_bytes = reserves_all ? limit : std::min(slice.reserve_bytes, limit);
  slice.limit_bytes = limit;
  return slice;
}

absl::Status ResizeRun(const Entry& run, const Slice& resized, const std::vector<Entry>& others) {
  if (resized.is_cpu()) {
    return Refused(registry::DescribeHolder(run, resized), " has no slice of a card, and so no ",
                   "memory limit. Start it again with --memory.");
  }
  if (std::vector<Slice> wanted = {resized};
      resized.reserve_bytes > run.slices.front().reserve_bytes) {
    TESSERA_RETURN_IF_ERROR(registry::Admit(wanted, others));
  }
  absl::Status status;
  const auto change = [&](Entry& entry) {
    Slice& slice = entry.slices.at(0);
    if (slice.used_bytes > resized.limit_bytes) {
      status =
          Refused(registry::DescribeHolder(entry, slice), " has ", FormatBytes(slice.used_bytes),
                  " in use. Give at least that, or have it free memory first.");
      return;
    }
    slice.limit_bytes = resized.limit_bytes;
    slice.reserve_bytes = resized.reserve_bytes;
  };
  return registry::ChangeEntry(run.path, change) ? status : registry::RegistryError(run.path);
}

absl::Status ResizeApp(const Entry& app, const Slice& resized) {
  const std::string name = registry::DescribeHolder(app, resized);
  const registry::ResizeRequest request = {registry::NewId(), resized.label, resized.limit_bytes,
                                           resized.reserve_bytes};
  // An entry has room for one request, so two of these commands take turns.
  const registry::FileLock turn(app.path, kLongestWaitForAnswer);
  if (!turn.is_held() ||
      !registry::ChangeEntry(app.path, [&](Entry& entry) { entry.resize = request; })) {
    return registry::RegistryError(app.path);
  }
  const auto start = std::chrono::steady_clock::now();
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    const std::optional<Entry> entry = registry::ReadEntry(app.path);
    if (!entry || entry->resize.id != request.id) return Refused(name, " has ended meanwhile.");
    if (entry->resize.is_answered) {
      return entry->resize.error.empty() ? absl::OkStatus()
                                         : Refused(name, ": ", entry->resize.error);
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kLongestWaitForAnswer) {
      return Refused(name, " is still making the change. tessera stats will show the result.");
    }
    if (entry->resize.is_taken || waited < kLongestWaitForNotice) continue;
    bool is_withdrawn = false;
    registry::ChangeEntry(app.path, [&](Entry& stored) {
      is_withdrawn = !stored.resize.is_taken;
      if (is_withdrawn) stored.resize = {};
    });
    if (is_withdrawn)
      return Refused(name,
                     " does not answer, so nothing has changed. If it is suspended, continue it.");
  }
}

}  // namespace

absl::Status Resize(const Flags& flags) {
  if (flags.budgets.memory->starts_with('+')) {
    return Invalid("--memory is the new limit, not a change. Give it without the \"+\".");
  }
  TESSERA_ASSIGN_OR_RETURN(const MemorySize size,
                           internal::At("--memory", MemorySize::Parse(*flags.budgets.memory)));
  TESSERA_ASSIGN_OR_RETURN(std::unique_ptr<registry::Registry> locked, registry::Registry::Lock());
  std::vector<Entry> others = locked->List();
  TESSERA_ASSIGN_OR_RETURN(const Entry target, TakeTarget(flags, others));
  const Slice& before = target.slices.front();
  TESSERA_ASSIGN_OR_RETURN(const Slice after, Resized(before, size));
  if (access(target.path.c_str(), W_OK) != 0) {
    return Refused(registry::DescribeHolder(target, before), " belongs to another user. Ask them.");
  }
  // An app checks the new size against the registry itself.
  if (!target.is_run) locked.reset();
  TESSERA_RETURN_IF_ERROR(target.is_run ? ResizeRun(target, after, others)
                                        : ResizeApp(target, after));
  return Print(absl::StrCat(registry::DescribeHolder(target, after), " now has a limit of ",
                            FormatBytes(after.limit_bytes), ".\n"));
}

}  // namespace tessera::cli
