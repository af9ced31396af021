#include "tessera/device/registry/registry.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "tessera/base/status.h"

namespace tessera::internal::registry {
namespace {

constexpr std::chrono::seconds kLongestWait(10);

const char* ChosenFolder() {
  const char* folder = std::getenv("TESSERA_REGISTRY");
  return folder != nullptr && *folder != '\0' ? folder : nullptr;
}

// The default depends on no variable, so that a login, a service and a cron job all agree on it.
std::string Folder() {
  if (ChosenFolder() == nullptr) return absl::StrCat("/tmp/tessera-", geteuid());
  std::error_code unused;
  return std::filesystem::absolute(ChosenFolder(), unused);
}

// Another user could have created the default folder in /tmp first, so its owner and mode are
// checked. A folder named in TESSERA_REGISTRY may be shared on purpose, and need only be readable.
absl::Status CheckFolder(const std::string& folder) {
  struct stat status = {};
  if (ChosenFolder() == nullptr && lstat(folder.c_str(), &status) == 0 &&
      (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0)) {
    return Error(absl::StatusCode::kPermissionDenied, "The registry ", folder, " is not a folder ",
                 "that only this user can open. Remove it, or name a folder in TESSERA_REGISTRY.");
  }
  const Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return opened ? absl::OkStatus() : RegistryError(folder);
}

}  // namespace

absl::Status RegistryError(std::string_view path) {
  if (errno == EAGAIN) {
    return Error(absl::StatusCode::kUnavailable, "Another process keeps the registry's lock on ",
                 path, ". If it is suspended, continue or end it; lslocks shows it.");
  }
  return Error(absl::StatusCode::kUnavailable, "Cannot use the registry at ", path, ": ",
               std::strerror(errno), ". Name a writable local folder in TESSERA_REGISTRY.");
}

absl::StatusOr<std::vector<Entry>> ReadRegistry() {
  const std::string folder = Folder();
  if (access(folder.c_str(), F_OK) != 0 && errno == ENOENT) return std::vector<Entry>();
  TESSERA_RETURN_IF_ERROR(CheckFolder(folder));
  return ListEntries(folder);
}

Registry::Registry(std::string folder) : folder_(std::move(folder)), lock_(folder_, kLongestWait) {}

absl::StatusOr<std::unique_ptr<Registry>> Registry::Lock() {
  const std::string folder = Folder();
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return RegistryError(folder);
  TESSERA_RETURN_IF_ERROR(CheckFolder(folder));
  std::unique_ptr<Registry> registry(new Registry(folder));
  if (!registry->lock_.is_held()) return RegistryError(folder);
  RemoveDeadEntries(folder);
  return registry;
}

absl::Status Registry::Add(Entry& entry) const {
  entry.path = absl::StrCat(folder_, "/", entry.pid, "-", NewId(), kEntrySuffix);
  const Descriptor file(open(entry.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  struct stat folder = {};
  if (!file || stat(folder_.c_str(), &folder) != 0) return RegistryError(folder_);
  // The entry gets the folder's read and write permissions, whatever the umask. In a sticky folder
  // such as /tmp, only the file's owner may write it.
  const mode_t allowed = (folder.st_mode & S_ISVTX) != 0 ? 0644 : 0666;
  const bool is_stored = fchmod(file.get(), folder.st_mode & allowed) == 0 &&
                         ChangeEntry(entry.path, [](Entry&) {}, &entry);
  return is_stored ? absl::OkStatus() : RegistryError(folder_);
}

}  // namespace tessera::internal::registry
