// Who runs on which SMs of one card, across every context in the process.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/any_invocable.h"
#include "tessera/device/platform.h"

namespace tessera::internal {

// Bit i is the card's group i. The bit after the last group is the remainder.
using SmSet = std::bitset<256>;

struct SmSeat {
  bool operator==(const SmSeat&) const = default;

  SmSet sms;
  bool whole_card = true;
  int sm_count = 0;
  int priority = 0;
};

// A stream that can be moved between SMs.
class SmTenant {
 public:
  // Does all that can fail, and returns the step that makes the move.
  virtual absl::StatusOr<absl::AnyInvocable<void()>> PrepareMove(const SmSeat& seat) = 0;

 protected:
  ~SmTenant() = default;
};

class SmPartition {
 public:
  SmPartition(int sm_count, int granularity, int groups);

  // Seats the streams, which must be SmTenants, and moves all that share off the SMs granted.
  absl::Status Assign(absl::Span<const ComputeShare> shares);
  // Gives the tenant's SMs to those that share.
  void Leave(SmTenant* tenant);
  // The tenant stays where it is while the result lives.
  std::shared_ptr<void> Pin(SmTenant* tenant);

  SmSeat WholeCard() const { return SeatOn(all_, 0); }

 private:
  struct Entry {
    std::string name;
    int sms_asked = 0;
    SmSeat seat;
    std::weak_ptr<void> pin;
  };
  using Entries = std::map<SmTenant*, Entry>;

  SmSeat SeatOn(const SmSet& sms, int priority) const;
  absl::Status Grant(const std::vector<Entry*>& askers, SmSet& free) const;
  absl::Status SeatSharers(Entries& next, const SmSet& free) const;
  absl::Status MoveTo(Entries next);
  SmSet Unclaimed(const Entries& entries) const;

  const int sm_count_;
  const int granularity_;
  const int groups_;
  SmSet all_;
  std::mutex mutex_;
  Entries entries_;
};

}  // namespace tessera::internal
