#include "cli/run/shares.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "cli/run/mps.h"
#include "cli/run/request.h"
#include "cli/setup.h"
#include "tessera/base/status.h"
#include "tessera/device/guest/stand_in.h"
#include "tessera/device/registry/admission.h"
#include "tessera/device/registry/enclosing_run.h"
#include "tessera/device/registry/registry.h"

namespace tessera::cli {
namespace {

namespace registry = internal::registry;
using registry::Entry;
using registry::Slice;

// Shell scripts may redirect low descriptor numbers, which would release the share.
constexpr int kLowestInheritedDescriptor = 32;

void Prepend(const char* variable, const std::string& item) {
  const char* rest = std::getenv(variable);
  const bool has_rest = rest != nullptr && *rest != '\0';
  setenv(variable, (has_rest ? item + ":" + rest : item).c_str(), 1);
}

absl::Status Pin(const std::vector<int>& cores) {
  const int count = cores.back() + 1;
  std::vector<cpu_set_t> sets(count / CPU_SETSIZE + 1);
  const size_t bytes = sets.size() * sizeof(cpu_set_t);
  for (const int core : cores) CPU_SET_S(core, bytes, sets.data());
  if (sched_setaffinity(0, bytes, sets.data()) == 0) return absl::OkStatus();
  return internal::Refused("Cannot pin the program: ", std::strerror(errno),
                           ". Leave --cores out.");
}

absl::StatusOr<std::string> FindStandIn() {
  TESSERA_ASSIGN_OR_RETURN(std::string path, internal::LocateStandIn());
  if (path.find_first_of(" :") == std::string::npos) return path;
  return internal::Refused("LD_PRELOAD cannot name ", path, ". Install tessera in a folder whose ",
                           "path has no space and no colon.");
}

absl::Status CheckLabelIsFree(const std::string& label, const std::vector<Entry>& others) {
  for (const Entry& entry : others) {
    const auto found = std::ranges::find(entry.slices, label, &Slice::label);
    if (found == entry.slices.end()) continue;
    return internal::Error(absl::StatusCode::kAlreadyExists, "The label is in use by ",
                           registry::DescribeHolder(entry, *found), ". Choose another --label.");
  }
  return absl::OkStatus();
}

// Processes outside the registry use the card too, and only its free memory shows them.
absl::Status CheckFreeMemory(const Slice& wanted, const internal::CardSurvey& card,
                             const std::vector<Entry>& others) {
  int64_t available = card.free_bytes;
  for (const Entry& entry : others) {
    for (const Slice& slice : entry.slices) {
      // An app takes its reserve from the card at once, and a run only as it needs it.
      if (entry.is_run && slice.uuid == wanted.uuid)
        available -= slice.held_bytes() - slice.used_bytes;
    }
  }
  if (wanted.reserve_bytes <= std::max<int64_t>(available, 0)) return absl::OkStatus();
  std::string users;
  for (const DeviceProcess& process : card.processes) {
    absl::StrAppend(&users, users.empty() ? ": " : ", ", process.name, " (pid ", process.pid,
                    ") uses ", process.memory_bytes ? FormatBytes(*process.memory_bytes) : "some");
  }
  return internal::Exhausted(
      "Cannot reserve ", FormatBytes(wanted.reserve_bytes), " of GPU:", card.device.index,
      ", where ", FormatBytes(std::max<int64_t>(available, 0)), " is free and not reserved", users,
      ". Lower --memory or --reserve, or end a process that uses the card.");
}

}  // namespace

void Share::SetEnvironment() const {
  setenv(registry::kRunVariable, entry_.path.c_str(), 1);
  setenv(registry::kRunEntryVariable, registry::ToText(entry_).c_str(), 1);
  // A relative path would mean another folder once the program has changed its own.
  const char* chosen = std::getenv("TESSERA_REGISTRY");
  if (chosen != nullptr && *chosen != '\0') {
    setenv("TESSERA_REGISTRY", std::filesystem::path(entry_.path).parent_path().c_str(), 1);
  }
  if (stand_in_.empty()) return;
  setenv("CUDA_VISIBLE_DEVICES", entry_.slices.front().uuid.c_str(), 1);
  Prepend("LD_PRELOAD", stand_in_);
  Prepend("LD_LIBRARY_PATH", std::filesystem::path(stand_in_).parent_path());
  if (!entry_.mps_folder.empty()) setenv("CUDA_MPS_PIPE_DIRECTORY", entry_.mps_folder.c_str(), 1);
}

absl::Status Share::Enter() {
  const Slice& last = entry_.slices.back();
  if (!last.cores.empty()) TESSERA_RETURN_IF_ERROR(Pin(last.cores));
  const auto adopt = [&](Entry& entry) {
    entry.pid = getpid();
    entry.mps_folder = entry_.mps_folder;
  };
  adopt(entry_);
  if (!registry::ChangeEntry(entry_.path, adopt, &entry_))
    return registry::RegistryError(entry_.path);
  // The duplicate has no close-on-exec flag, so it stays open in the program.
  if (fcntl(hold_.get(), F_DUPFD, kLowestInheritedDescriptor) < 0) {
    return internal::Exhausted("No descriptor is left for the program's share. Raise ulimit -n.");
  }
  SetEnvironment();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Share>> ClaimShares(const Budgets& budgets,
                                               const std::vector<std::string>& program,
                                               std::optional<int> ranks) {
  if (registry::IsInsideRun()) {
    return internal::Refused("This process is in a run already, and runs do not nest. Start it ",
                             "outside, or leave its budgets out to share those of the run.");
  }
  TESSERA_ASSIGN_OR_RETURN(Request request, MakeRequest(budgets, program.front(), ranks));
  std::string stand_in;
  if (request.card) {
    TESSERA_ASSIGN_OR_RETURN(stand_in, FindStandIn());
  }

  TESSERA_ASSIGN_OR_RETURN(std::unique_ptr<registry::Registry> locked, registry::Registry::Lock());
  // If the user has chosen an MPS daemon, tessera neither starts nor stops it.
  const bool needs_mps = budgets.sms && std::getenv("CUDA_MPS_PIPE_DIRECTORY") == nullptr;
  const std::string mps_folder = needs_mps ? MpsFolder(locked->folder(), request.card->device) : "";
  std::vector<Entry> others = locked->List();
  std::vector<Share> shares;
  for (Entry& entry : request.entries) {
    const std::string place = shares.empty()
                                  ? ""
                                  : absl::StrCat("Only ", shares.size(), " of the ", *ranks,
                                                 " ranks fit, so none has started");
    TESSERA_RETURN_IF_ERROR(internal::At(place, registry::Admit(entry.slices, others)));
    if (request.card)
      TESSERA_RETURN_IF_ERROR(
          internal::At(place, CheckFreeMemory(entry.slices.front(), *request.card, others)));
    TESSERA_RETURN_IF_ERROR(CheckLabelIsFree(entry.slices.front().label, others));
    entry.mps_folder = mps_folder;
    TESSERA_RETURN_IF_ERROR(locked->Add(entry));
    registry::Descriptor hold = registry::HoldByDescriptor(entry.path, registry::kOwnerId);
    if (!hold) return registry::RegistryError(entry.path);
    shares.emplace_back(entry, std::move(hold), stand_in);
    others.push_back(entry);
  }
  locked.reset();

  const absl::Status mps =
      needs_mps ? EnsureMps(mps_folder, request.card->device) : absl::OkStatus();
  if (!mps.ok()) {
    Note(absl::StrCat(
        "MPS cannot run: ", mps.message(), " The program keeps to its SMs and its memory, but ",
        "takes turns on the card with other processes, so they still delay each other."));
    for (Share& share : shares) share.DisableMps();
  }
  return shares;
}

}  // namespace tessera::cli
