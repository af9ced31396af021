// The folder in which the machine's runs and apps record their slices. There is no daemon.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/device/registry/entry_file.h"

namespace tessera::internal::registry {

// Returns the live entries. A missing folder is not created, and counts as empty.
absl::StatusOr<std::vector<Entry>> ReadRegistry();

// The registry under its lock, for checking and writing claims.
class Registry {
 public:
  // Makes the folder if need be, and removes dead entries.
  static absl::StatusOr<std::unique_ptr<Registry>> Lock();

  const std::string& folder() const { return folder_; }
  std::vector<Entry> List() const { return ListEntries(folder_); }
  // Stores the entry in a new file, and sets `entry.path`. The caller must lock the entry, with
  // EntryKeepAlive or HoldByDescriptor, before it destroys this Registry, or the entry is removed
  // as dead.
  absl::Status Add(Entry& entry) const;

 private:
  explicit Registry(std::string folder);

  const std::string folder_;
  const FileLock lock_;
};

// The error for a system call on the registry that has just failed and set errno.
absl::Status RegistryError(std::string_view path);

}  // namespace tessera::internal::registry
