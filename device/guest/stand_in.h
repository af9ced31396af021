// tessera's side of the library that stands in for the CUDA driver.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tessera/device/guest/guest_slice.h"

namespace tessera::internal {

// Returns the path of the stand-in library, without loading it.
absl::StatusOr<std::string> LocateStandIn();
// Succeeds if the stand-in is loaded, or can be loaded ahead of the driver.
absl::Status LoadStandIn();

// Requires that LoadStandIn has succeeded. Returns the thread's previous slice.
const GuestSlice* SetThreadGuestSlice(const GuestSlice* slice);
// As StandInControls::is_busy, and false without the stand-in.
bool AreGuestsBusy(const void* slice_id, CUstream_st* own_stream);

extern thread_local constinit const GuestSlice* thread_guest_slice;

// Suspends the thread's GuestScope. tessera's own CUDA calls already target the right slice, so the
// stand-in must not redirect or charge them.
class OutsideGuestScope {
 public:
  OutsideGuestScope() : slice_(thread_guest_slice) {
    if (slice_ != nullptr) [[unlikely]] {
      SetThreadGuestSlice(nullptr);
    }
  }
  ~OutsideGuestScope() {
    if (slice_ != nullptr) [[unlikely]] {
      SetThreadGuestSlice(slice_);
    }
  }
  OutsideGuestScope(const OutsideGuestScope&) = delete;
  OutsideGuestScope& operator=(const OutsideGuestScope&) = delete;

 private:
  const GuestSlice* const slice_;
};

}  // namespace tessera::internal
