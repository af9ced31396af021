#include "tessera/device/registry/entry_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <thread>

namespace tessera::internal::registry {
namespace {

using std::chrono::milliseconds;

constexpr off_t kLargestEntry = off_t{16} << 20;
constexpr size_t kMappedBytes = 1;

// If an entry has been replaced by a FIFO or a symbolic link, opening it must neither block nor
// follow the link.
Descriptor Open(const std::string& path, int access) {
  return Descriptor(open(path.c_str(), access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
}

bool Retry(milliseconds timeout, const std::function<bool()>& take_lock) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!take_lock()) {
    if (errno != EAGAIN || std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

bool LockByte(const Descriptor& file, short type, int64_t byte) {
  struct flock lock = {
      .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

// A count of 0 means all bytes from `first` on.
bool IsLocked(const Descriptor& file, int64_t first, int64_t count) {
  struct flock lock = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count, .l_pid = 0};
  return fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool IsAlive(const Descriptor& file) { return IsLocked(file, kOwnerId, 0); }

class ContentsLock {
 public:
  ContentsLock(const Descriptor& file, short type, milliseconds timeout)
      : file_(file), is_held_(Retry(timeout, [&] { return LockByte(file, type, 0); })) {}
  // Unlock explicitly: if another thread has forked meanwhile, the child shares the open file, and
  // closing this descriptor would not release the lock.
  ~ContentsLock() {
    if (is_held_) LockByte(file_, F_UNLCK, 0);
  }

  bool is_held() const { return is_held_; }

 private:
  const Descriptor& file_;
  const bool is_held_;
};

std::string ReadText(const Descriptor& file) {
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 || status.st_size > kLargestEntry) return "";
  std::string text(status.st_size, ' ');
  text.resize(std::max<ssize_t>(0, pread(file.get(), text.data(), text.size(), 0)));
  return text;
}

void DropDeadMembers(const Descriptor& file, Entry& entry) {
  if (!entry.is_run) return;
  std::erase_if(entry.members, [&](const Member& member) { return !IsLocked(file, member.id, 1); });
  int64_t used_bytes = 0;
  for (const Member& member : entry.members) used_bytes += member.used_bytes;
  entry.slices.front().used_bytes = used_bytes;
}

std::vector<std::string> EntryPaths(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  std::filesystem::directory_iterator item(folder, error);
  for (; !error && item != std::filesystem::directory_iterator(); item.increment(error)) {
    if (item->path().extension() == kEntrySuffix) paths.push_back(item->path());
  }
  return paths;
}

}  // namespace

Descriptor::~Descriptor() {
  const int cause = errno;
  if (number_ >= 0) close(number_);
  errno = cause;
}

FileLock::FileLock(const std::string& path, milliseconds timeout)
    : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
      is_held_(file_ &&
               Retry(timeout, [&] { return flock(file_.get(), LOCK_EX | LOCK_NB) == 0; })) {}

FileLock::~FileLock() {
  if (is_held_ && file_) flock(file_.get(), LOCK_UN);
}

// The lock belongs to the open file, which the mapping keeps open. The mapping is never touched.
EntryKeepAlive::EntryKeepAlive(const std::string& path, int64_t id) {
  const Descriptor file = HoldByDescriptor(path, id);
  if (!file) return;
  void* mapping = mmap(nullptr, kMappedBytes, PROT_NONE, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED) return;
  madvise(mapping, kMappedBytes, MADV_DONTFORK);
  mapping_ = mapping;
}

EntryKeepAlive::~EntryKeepAlive() {
  if (mapping_ != nullptr) munmap(mapping_, kMappedBytes);
}

Descriptor HoldByDescriptor(const std::string& path, int64_t id) {
  Descriptor file = Open(path, O_RDONLY);
  if (!file || !LockByte(file, F_RDLCK, id)) return Descriptor();
  return file;
}

int64_t NewId() {
  std::random_device source;
  return std::uniform_int_distribution<int64_t>(kOwnerId + 1, int64_t{1} << 52)(source);
}

std::optional<Entry> ReadEntry(const std::string& path) {
  const Descriptor file = Open(path, O_RDONLY);
  if (!file || !IsAlive(file)) return std::nullopt;
  // Read even if the lock times out. A writer that holds it this long is suspended, and since it
  // stores the entry with a single write, the file has either the old contents or the new.
  const ContentsLock lock(file, F_RDLCK, milliseconds(500));
  std::optional<Entry> entry = FromText(ReadText(file));
  if (!entry) return std::nullopt;
  DropDeadMembers(file, *entry);
  entry->path = path;
  return entry;
}

bool ChangeEntry(const std::string& path, const std::function<void(Entry&)>& change,
                 const Entry* if_damaged) {
  const Descriptor file = Open(path, O_RDWR);
  if (!file) return false;
  const ContentsLock lock(file, F_WRLCK, milliseconds(2000));
  if (!lock.is_held()) return false;
  const std::string old_text = ReadText(file);
  const std::optional<Entry> stored = FromText(old_text);
  if (!stored && (if_damaged == nullptr || ftruncate(file.get(), 0) != 0)) {
    errno = EBADMSG;
    return false;
  }
  Entry entry = stored ? *stored : *if_damaged;
  DropDeadMembers(file, entry);
  change(entry);
  if (entry == stored) return true;
  // Pad with spaces instead of truncating, so that one write replaces the contents. A process that
  // is killed here then leaves either the old entry or the new one.
  std::string text = ToText(entry);
  if (stored) text.resize(std::max(text.size(), old_text.size()), ' ');
  errno = ENOSPC;
  return pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text);
}

std::vector<Entry> ListEntries(const std::string& folder) {
  std::vector<Entry> entries;
  for (const std::string& path : EntryPaths(folder)) {
    if (std::optional<Entry> entry = ReadEntry(path)) entries.push_back(*std::move(entry));
  }
  std::ranges::sort(entries, {}, &Entry::pid);
  return entries;
}

void RemoveDeadEntries(const std::string& folder) {
  for (const std::string& path : EntryPaths(folder)) {
    const Descriptor file = Open(path, O_RDONLY);
    if (file && !IsAlive(file)) unlink(path.c_str());
  }
}

}  // namespace tessera::internal::registry
