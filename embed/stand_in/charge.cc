#include "tessera/embed/stand_in/charge.h"

#include <algorithm>

#include "tessera/embed/stand_in/pools.h"
#include "tessera/embed/stand_in/run.h"
#include "tessera/embed/stand_in/streams.h"

namespace tessera::stand_in {

ChargedAccounts ChargedAccounts::On(CUdevice device) {
  ChargedAccounts accounts;
  if (const Run* run = Run::Joined()) accounts.run = run->account();
  if (const GuestSlice* scope = ScopeSlice(); scope != nullptr && scope->device == device) {
    accounts.scope = scope->account;
    accounts.scope_id = scope->id;
  }
  return accounts;
}

ChargedAccounts ChargedAccounts::OnCurrentDevice() {
  const Context* context = Streams::Get().CurrentContext();
  return context == nullptr ? ChargedAccounts() : On(context->device);
}

GuestAccount::Usage ChargedAccounts::GetUsage() const {
  return (scope != nullptr ? scope : run)->GetUsage();
}

std::shared_ptr<Charge> Charge::Make(const ChargedAccounts& accounts, size_t bytes) {
  TrimPoolsIfOverBudget(accounts, bytes);
  auto charge = std::make_shared<Charge>(accounts);
  return charge->GrowTo(bytes) ? charge : nullptr;
}

bool Charge::GrowTo(size_t bytes) {
  if (bytes <= bytes_) return true;
  const size_t more = bytes - bytes_;
  const RelaxedCaptureMode relaxed;
  // Charge the scope first: its slice makes room by releasing pages, which refunds the run.
  if (accounts_.scope != nullptr && !accounts_.scope->Charge(more)) return false;
  if (accounts_.run != nullptr && !accounts_.run->Charge(more)) {
    if (accounts_.scope != nullptr) accounts_.scope->Correct(-static_cast<int64_t>(more));
    return false;
  }
  bytes_ = bytes;
  return true;
}

void Charge::ShrinkTo(size_t bytes) {
  if (bytes >= bytes_) return;
  const int64_t refund = -static_cast<int64_t>(std::exchange(bytes_, bytes) - bytes);
  const RelaxedCaptureMode relaxed;
  if (accounts_.run != nullptr) accounts_.run->Correct(refund);
  if (accounts_.scope != nullptr) accounts_.scope->Correct(refund);
}

size_t RoundLikeDriver(size_t bytes) {
  constexpr size_t kPage = size_t{2} << 20;
  constexpr size_t kSmallest = 512;
  const size_t unit = bytes > kPage / 2 ? kPage : kSmallest;
  // No card is this large, and rounding must not overflow.
  return (std::min(bytes, size_t{1} << 60) + unit - 1) / unit * unit;
}

}  // namespace tessera::stand_in
