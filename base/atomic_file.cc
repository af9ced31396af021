#include "tessera/base/atomic_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Resolves symbolic links. Unlike fs::canonical, this accepts a target that does not exist yet.
fs::path FollowLinks(fs::path path) {
  std::error_code not_a_link;
  while (true) {
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = FolderOf(path) / target;
  }
}

std::string TemporaryPathFor(const fs::path& path) {
  const std::string suffix = absl::StrCat(".", gettid(), ".partial");
  return FolderOf(path) / (path.filename().string().substr(0, NAME_MAX - suffix.size()) + suffix);
}

// Extended attributes include the file's access control list (ACL).
void CopyExtendedAttributes(const std::string& from, int to) {
  // The new file may have inherited an ACL from its folder.
  fremovexattr(to, "system.posix_acl_access");
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(0, listxattr(from.c_str(), names.data(), names.size())));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string_view listed : absl::StrSplit(names, '\0', absl::SkipEmpty())) {
    const std::string name(listed);
    const ssize_t size = getxattr(from.c_str(), name.c_str(), value.data(), value.size());
    if (size >= 0) fsetxattr(to, name.c_str(), value.data(), size, 0);
  }
}

// Copies the owner, group, extended attributes and mode, as far as the user's rights and the file
// system allow. Only root can change the owner, so the fallback sets just the group.
void CopyProperties(const std::string& from, const struct stat& old, int to) {
  [[maybe_unused]] const bool has_group = fchown(to, old.st_uid, old.st_gid) == 0 ||
                                          fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  CopyExtendedAttributes(from, to);
  fchmod(to, old.st_mode & ALLPERMS);
}

}  // namespace

absl::Status WriteError(int error) {
  const bool lacks_descriptors = error == EMFILE || error == ENFILE;
  return Error(absl::ErrnoToStatusCode(error), "it cannot be written: ", std::strerror(error),
               lacks_descriptors ? ". Close some, or raise ulimit -n."
                                 : ". Check the folder's permissions and free space.");
}

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno == ELOOP) {
    error_ = ELOOP;
    return;
  }
  if (exists && !S_ISREG(old.st_mode)) {
    // With O_NONBLOCK, opening a pipe that has no reader fails instead of blocking forever.
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor_ < 0 || fcntl(descriptor_, F_SETFL, 0) != 0) error_ = errno;
    return;
  }
  path_ = FollowLinks(path);
  temporary_path_ = TemporaryPathFor(path_);
  std::error_code reported_by_open;
  fs::create_directories(FolderOf(path_), reported_by_open);
  descriptor_ =
      open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, exists ? 0600 : 0666);
  if (descriptor_ < 0) {
    error_ = errno;
  } else if (exists) {
    CopyProperties(path_, old, descriptor_);
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  while (error_ == 0 && !bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) bytes.remove_prefix(written);
    if (written < 0 && errno != EINTR) error_ = errno;
  }
}

absl::Status AtomicFile::Commit() {
  if (error_ != 0) return WriteError(error_);
  if (temporary_path_.empty()) return absl::OkStatus();
  if (fsync(descriptor_) != 0 || rename(temporary_path_.c_str(), path_.c_str()) != 0) {
    return WriteError(errno);
  }
  // Sync the folder, so that the rename also survives a loss of power.
  if (const int folder = open(FolderOf(path_).c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
