// The slices that the calling thread is in: that of its GuestScope and that of the enclosing
// `tessera run`. Either may be absent.
#pragma once

#include <atomic>
#include <optional>

#include "tessera/device/guest/guest_slice.h"
#include "tessera/embed/stand_in/driver.h"

namespace tessera::stand_in {

using internal::GuestAccount;
using internal::GuestSlice;

void SetScopeSlice(const GuestSlice* slice);
// Null outside a scope.
const GuestSlice* ScopeSlice();
bool IsInSlice();

// Where the calling thread's launches belong.
struct Placement {
  const void* scope_id = nullptr;
  int device = 0;
  CUgreenCtx green = nullptr;  // Null for all SMs.
  int priority = 0;
  // True if `green` is the run's. Any green context that the program creates lies within those SMs,
  // so its streams need not be moved.
  bool allows_any_green = false;
};

// Leaves `placement` empty where launches may go anywhere.
CUresult FindPlacement(std::optional<Placement>& placement);

// False until some launch may have to be moved. Until then the handlers only pass their calls on.
extern std::atomic<bool> is_routing;

}  // namespace tessera::stand_in
