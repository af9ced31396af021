// This process's part in a `tessera run`.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "tessera/embed/stand_in/driver.h"
#include "tessera/embed/stand_in/run_account.h"

namespace tessera::stand_in {

class Run {
 public:
  // A run's processes see its card and no other.
  static constexpr CUdevice kDevice = 0;

  // Called after each cuInit. If Join fails, the program must not use the card.
  static CUresult Join();
  // Null outside a run, and before Join.
  static Run* Joined();

  const std::shared_ptr<RunAccount>& account() const { return account_; }
  // 0 if the run may use all SMs.
  int sm_count() const { return slice_.sm_groups.empty() ? 0 : slice_.sm_count; }

  // Creates the green context on first use, because a green context takes memory on the card.
  CUresult GetGreenContext(CUgreenCtx& green);
  // Needed before a reset: the driver refuses to reset a card that has a green context.
  void DestroyGreenContext();

 private:
  explicit Run(const internal::registry::Entry& entry);
  CUresult MakeGreenContext();

  const internal::registry::Slice slice_;
  const std::shared_ptr<RunAccount> account_;
  std::mutex mutex_;  // Held while `green_` is made or destroyed.
  std::atomic<CUgreenCtx> green_ = nullptr;
};

}  // namespace tessera::stand_in
