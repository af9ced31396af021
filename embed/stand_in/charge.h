// Counting memory against the calling thread's slices.
#pragma once

#include <memory>

#include "tessera/embed/stand_in/slices.h"

namespace tessera::stand_in {

// The accounts that memory is charged to: that of the `tessera run` and that of the thread's
// GuestScope. Either may be null.
struct ChargedAccounts {
  static ChargedAccounts On(CUdevice device);
  static ChargedAccounts OnCurrentDevice();

  explicit operator bool() const { return run != nullptr || scope != nullptr; }
  // The usage of the scope if there is one, or else of the run.
  GuestAccount::Usage GetUsage() const;

  std::shared_ptr<GuestAccount> run{};
  std::shared_ptr<GuestAccount> scope{};
  const void* scope_id = nullptr;
};

// A charged amount, which is refunded on destruction. Changing the amount calls the accounts, which
// may wait for a stream and re-enter the stand-in. So the caller must not hold the lock of a stream
// or of a table.
class Charge {
 public:
  // Null if the limit does not allow it.
  static std::shared_ptr<Charge> Make(const ChargedAccounts& accounts, size_t bytes);

  explicit Charge(ChargedAccounts accounts) : accounts_(std::move(accounts)) {}
  ~Charge() { ShrinkTo(0); }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  size_t bytes() const { return bytes_; }
  const ChargedAccounts& accounts() const { return accounts_; }
  // GrowTo never shrinks the amount, and ShrinkTo never grows it. GrowTo fails at the limit.
  bool GrowTo(size_t bytes);
  void ShrinkTo(size_t bytes);

 private:
  const ChargedAccounts accounts_;
  size_t bytes_ = 0;
};

// The memory that the driver uses for an allocation. Small ones share pages; others get whole
// pages.
size_t RoundLikeDriver(size_t bytes);

}  // namespace tessera::stand_in
