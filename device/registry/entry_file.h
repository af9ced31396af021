// The files of the registry, and their locks.
//
// Note [Entry locks]: an entry is alive as long as some process holds a lock on its file, so the
// kernel releases a dead process's claims. Each lock covers one byte offset, which is unrelated to
// the file's contents. Byte 0 is held during a read or a change. Byte 1 is held by the owner. Each
// member of a run holds the byte at its own id. The folder has a lock too, which is held from
// checking what is free until the claim is written, and is taken before any entry's lock.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tessera/device/registry/entry.h"

namespace tessera::internal::registry {

inline constexpr int64_t kOwnerId = 1;
inline constexpr std::string_view kEntrySuffix = ".slices";

// An open file or folder. Closing it releases its locks, unless a child has inherited it.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// An exclusive lock on a file or folder. The wait has a timeout, because the holder may be
// suspended.
class FileLock {
 public:
  FileLock(const std::string& path, std::chrono::milliseconds timeout);
  ~FileLock();

  bool is_held() const { return is_held_; }
  // Gives up the descriptor without unlocking, so that a child that inherited it keeps the lock.
  int Release() { return file_.Release(); }

 private:
  Descriptor file_;
  bool is_held_;
};

// Keeps an entry alive while this object and its process live. The lock is held through a memory
// mapping, because a program might close a descriptor, and a forked child would share one.
class EntryKeepAlive {
 public:
  EntryKeepAlive(const std::string& path, int64_t id);
  ~EntryKeepAlive();
  EntryKeepAlive(const EntryKeepAlive&) = delete;
  EntryKeepAlive& operator=(const EntryKeepAlive&) = delete;

  bool is_held() const { return mapping_ != nullptr; }

 private:
  void* mapping_ = nullptr;
};

// Keeps an entry alive while the result, or a copy that has been inherited, is open.
Descriptor HoldByDescriptor(const std::string& path, int64_t id);
// A random id above kOwnerId.
int64_t NewId();

// ReadEntry and ChangeEntry drop the members that have died. ReadEntry returns nullopt for a dead
// or damaged entry.
std::optional<Entry> ReadEntry(const std::string& path);
// Calls `change` under the entry's lock, and stores the result. `if_damaged` replaces contents that
// cannot be read. Returns false, and sets errno, if nothing was stored.
bool ChangeEntry(const std::string& path, const std::function<void(Entry&)>& change,
                 const Entry* if_damaged = nullptr);

// The live entries, in the order of their process ids.
std::vector<Entry> ListEntries(const std::string& folder);
// The caller must hold the folder's lock, because a new entry looks dead until its owner has locked
// it.
void RemoveDeadEntries(const std::string& folder);

}  // namespace tessera::internal::registry
