// A run's memory budget, which all its processes share through the run's entry in the registry.
#pragma once

#include <chrono>
#include <mutex>

#include "tessera/device/guest/guest_slice.h"
#include "tessera/device/registry/entry_file.h"

namespace tessera::stand_in {

class RunAccount final : public internal::GuestAccount {
 public:
  explicit RunAccount(internal::registry::Entry entry);

  bool Charge(size_t bytes) override;
  void Correct(int64_t bytes) override;
  Usage GetUsage() override;

  void AddBusyTime(std::chrono::microseconds time);

 private:
  using Entry = internal::registry::Entry;
  using Slice = internal::registry::Slice;

  // The caller of the next two methods must hold `mutex_`.

  // Calls `change`, which may modify `used_bytes_`, and writes the result to the registry entry.
  void Update(const std::function<void(Slice&)>& change);
  // What the reserves and the usage of other slices leave of the card.
  int64_t RoomOnCard() const;

  const std::string path_;
  const int64_t id_ = internal::registry::NewId();
  const internal::registry::EntryKeepAlive presence_{path_, id_};

  std::mutex mutex_;
  Entry last_seen_;
  int64_t used_bytes_ = 0;  // By this process.
};

}  // namespace tessera::stand_in
