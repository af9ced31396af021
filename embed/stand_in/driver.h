// The real CUDA driver, behind the stand-in.
#pragma once

// With this, cuda.h declares each version of a function under its own name.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <array>
#include <atomic>
#include <string_view>
#include <utility>

// The driver's own function of that name.
#define TESSERA_REAL(name) \
  ::tessera::stand_in::Real<decltype(&::name)>(::tessera::stand_in::EntryPoint::name)

#define TESSERA_CU_TRY(...)                                                            \
  do {                                                                                 \
    if (const CUresult tessera_result = (__VA_ARGS__); tessera_result != CUDA_SUCCESS) \
      return tessera_result;                                                           \
  } while (false)

namespace tessera::stand_in {

enum class EntryPoint {
#define TESSERA_ENTRY_POINT(name) name,
#include "tessera/embed/stand_in/entry_points.inc"
#include "tessera/embed/stand_in/interop_entry_points.inc"
#undef TESSERA_ENTRY_POINT
  kCount
};

inline constexpr size_t kEntryPointCount = static_cast<size_t>(EntryPoint::kCount);

inline constexpr std::array<std::string_view, kEntryPointCount> kNames = {
#define TESSERA_ENTRY_POINT(name) #name,
#include "tessera/embed/stand_in/entry_points.inc"
#include "tessera/embed/stand_in/interop_entry_points.inc"
#undef TESSERA_ENTRY_POINT
};

constexpr std::string_view NameOf(EntryPoint entry) { return kNames[static_cast<size_t>(entry)]; }

// Whether a null stream means the per-thread default stream for this function, not the legacy one.
constexpr bool IsPerThread(EntryPoint entry) {
  return NameOf(entry).ends_with("_ptsz") || NameOf(entry).ends_with("_ptds");
}

// Loads the real driver. Several threads may call this at once. It takes no lock, because the
// caller may be a library's constructor, which holds the dynamic loader's lock. A function that the
// driver lacks is replaced by a stub that returns an error.
void LoadDriver();
bool DriverHas(EntryPoint entry);

extern std::atomic<void*> real_functions[kEntryPointCount];

template <typename Function>
Function Real(EntryPoint entry) {
  return reinterpret_cast<Function>(
      real_functions[static_cast<size_t>(entry)].load(std::memory_order_relaxed));
}

// Prints `why` to standard error and returns `result`, because a CUresult cannot carry a message.
// Each distinct message is printed only once.
CUresult Refuse(CUresult result, std::string_view why);

// Makes a context current, unless it is null.
class PushedContext {
 public:
  explicit PushedContext(CUcontext context)
      : is_pushed_(context != nullptr &&
                   TESSERA_REAL(cuCtxPushCurrent_v2)(context) == CUDA_SUCCESS) {}
  ~PushedContext() {
    CUcontext popped = nullptr;
    if (is_pushed_) TESSERA_REAL(cuCtxPopCurrent_v2)(&popped);
  }
  PushedContext(const PushedContext&) = delete;
  PushedContext& operator=(const PushedContext&) = delete;

 private:
  const bool is_pushed_;
};

// Keeps the stand-in's own waits and queries from invalidating a capture on another stream.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() { TESSERA_REAL(cuThreadExchangeStreamCaptureMode)(&mode_); }
  ~RelaxedCaptureMode() { TESSERA_REAL(cuThreadExchangeStreamCaptureMode)(&mode_); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

bool IsCapturing(CUstream stream);

}  // namespace tessera::stand_in
