// What tessera and its stand-in for the CUDA driver tell each other. The stand-in is loaded into
// programs that know nothing of tessera, so this uses neither Abseil nor CUDA's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

struct CUgreenCtx_st;
struct CUstream_st;

namespace tessera::internal {

// A slice's memory budget. Every method is thread-safe, and may call the driver.
class GuestAccount {
 public:
  struct Usage {
    size_t limit = 0;
    size_t free = 0;
  };

  virtual ~GuestAccount() = default;

  // Charges `bytes` if the budget allows. Otherwise counts a failed allocation and returns false.
  virtual bool Charge(size_t bytes) = 0;
  // Adjusts the usage without checking the budget: negative for a refund, positive for memory that
  // the driver has already allocated.
  virtual void Correct(int64_t bytes) = 0;
  virtual Usage GetUsage() = 0;
};

struct GuestSlice {
  const void* id = nullptr;  // The same for every scope on one slice.
  int device = 0;
  CUgreenCtx_st* green = nullptr;  // Null on the whole card. It is never destroyed while in use.
  int sm_count = 0;
  int priority = 0;
  std::shared_ptr<GuestAccount> account{};
};

// The stand-in exports one of these under the name kStandInSymbol.
struct StandInControls {
  // Null ends the calling thread's scope.
  void (*set_thread_slice)(const GuestSlice* slice);
  // Whether `own_stream`, or a stream that a scope on the slice has used last, has unfinished work.
  bool (*is_busy)(const void* slice_id, CUstream_st* own_stream);
};

// Increase the number at the end whenever a type in this file changes.
inline constexpr char kStandInSymbol[] = "tessera_stand_in_1";

}  // namespace tessera::internal
