#include "tessera/base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

std::filesystem::path FolderOf(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  return folder.empty() ? "." : folder;
}

}  // namespace

absl::Status WriteError(int error) {
  return Error(absl::ErrnoToStatusCode(error), "it cannot be written: ", std::strerror(error),
               ". Check the folder's permissions and free space.");
}

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), draft_(absl::StrCat(path_, ".", gettid(), ".partial")) {
  std::error_code seen_by_open;
  std::filesystem::create_directories(FolderOf(path_), seen_by_open);
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor_ < 0) error_ = errno;
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  unlink(draft_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  while (error_ == 0 && !bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) bytes.remove_prefix(written);
    if (written < 0 && errno != EINTR) error_ = errno;
  }
}

absl::Status AtomicFile::Commit() {
  if (error_ == 0 && (fsync(descriptor_) != 0 || rename(draft_.c_str(), path_.c_str()) != 0))
    error_ = errno;
  if (error_ != 0) return WriteError(error_);
  // The new name must survive a loss of power too.
  if (const int folder = open(FolderOf(path_).c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
