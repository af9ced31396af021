// The memory of one of a plug-in's devices.
//
// Note [Plug-in memory]: a plug-in exposes no pointers, and its buffers are immutable. So the
// device's pool hands out addresses with no memory behind them, and this table maps each address
// range to the plug-in array that holds its contents. Writing a range replaces its array, and
// freeing a range drops its array. The rest of tessera can then treat the device like any other.
//
// Nearly every range is read as it was written: whole, and as the same dtype. Any other read is
// assembled on the host and uploaded again. That happens after a file was loaded in pieces, for
// example, or after a collective has gathered parts.
#pragma once

#include <map>
#include <mutex>

#include "tessera/device/pjrt/client.h"

namespace tessera::internal::pjrt {

// Every method is thread-safe.
class ArrayTable {
 public:
  ArrayTable(const Client& client, PJRT_Device* device) : client_(client), device_(device) {}

  // Returns the range as one array of `dtype`, or of any dtype if `dtype` is absent.
  absl::StatusOr<Array> Read(const void* address, size_t bytes, std::optional<DType> dtype);
  absl::Status CopyToHost(void* to, const void* address, size_t bytes);
  absl::Status Write(const void* address, Array array);
  // Drops the arrays in a range. No array may cross the range's ends, which holds for a pool's
  // block.
  void Discard(const void* address, size_t bytes);

 private:
  using Arrays = std::map<uintptr_t, Array>;

  Arrays Overlapping(uintptr_t begin, size_t bytes);
  absl::Status Download(const Arrays& parts, uintptr_t begin, size_t bytes, void* to) const;
  // Makes sure that no array has bytes on both sides of `address`.
  absl::Status SplitAt(uintptr_t address);

  const Client& client_;
  PJRT_Device* const device_;
  std::mutex mutex_;
  Arrays arrays_ ABSL_GUARDED_BY(mutex_);  // Keyed by start address. The arrays do not overlap.
};

}  // namespace tessera::internal::pjrt
