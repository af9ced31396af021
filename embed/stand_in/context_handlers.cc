// Making, ending and waiting for contexts.
#include "tessera/embed/stand_in/allocations.h"
#include "tessera/embed/stand_in/busy.h"
#include "tessera/embed/stand_in/graphs.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/pools.h"
#include "tessera/embed/stand_in/routing.h"
#include "tessera/embed/stand_in/run.h"

namespace tessera::stand_in {
namespace {

using ContextTest = std::function<bool(const Context&)>;

CUresult Init(unsigned flags) {
  TESSERA_CU_TRY(TESSERA_REAL(cuInit)(flags));
  return Run::Join();
}

// Calls `end`, which may destroy contexts. Then forgets each context for which `has_ended` is true,
// along with its streams, and refunds its memory.
CUresult EndContexts(const std::function<CUresult()>& end, const ContextTest& has_ended) {
  std::vector<const Context*> ended;
  {
    const auto no_samples = PauseSampling();
    TESSERA_CU_TRY(end());
    for (const Context* context : Streams::Get().ListContexts()) {
      if (has_ended(*context)) ended.push_back(context);
    }
    Streams::Get().Forget(
        [&](const Context& context) { return std::ranges::count(ended, &context) > 0; });
  }
  for (const Context* context : ended) RefundAllocationsOf(*context);
  return CUDA_SUCCESS;
}

// Only the primary context can have green contexts. So a program that asks for a context of its own
// in a slice with SMs gets the primary one. The device is the last argument in every version.
template <EntryPoint kEntry, typename... Rest>
CUresult Create(CUcontext* context, Rest... rest) {
  const CUdevice device = std::get<sizeof...(Rest) - 1>(std::tuple(rest...));
  std::optional<Placement> placement;
  TESSERA_CU_TRY(FindPlacement(placement));
  if (placement && placement->green != nullptr && placement->device == device) {
    TESSERA_CU_TRY(TESSERA_REAL(cuDevicePrimaryCtxRetain)(context, device));
    TESSERA_CU_TRY(TESSERA_REAL(cuCtxPushCurrent_v2)(*context));
    Streams::Get().CurrentContext();
    return CUDA_SUCCESS;
  }
  TESSERA_CU_TRY(Real<CUresult (*)(CUcontext*, Rest...)>(kEntry)(context, rest...));
  Streams::Get().AddSeparateContext(*context, device);
  return CUDA_SUCCESS;
}

template <EntryPoint kEntry>
CUresult Destroy(CUcontext handle) {
  const Context* known = Streams::Get().FindContext(handle);
  if (known != nullptr && !known->is_separate && known->green == nullptr && is_routing) {
    if (Streams::Get().CurrentContext() == known) TESSERA_REAL(cuCtxPopCurrent_v2)(&handle);
    return TESSERA_REAL(cuDevicePrimaryCtxRelease_v2)(known->device);
  }
  return EndContexts([&] { return Real<CUresult (*)(CUcontext)>(kEntry)(handle); },
                     [&](const Context& context) { return &context == known; });
}

template <EntryPoint kEntry>
CUresult ReleasePrimary(CUdevice device) {
  const auto has_ended = [&](const Context& context) {
    if (context.device != device || context.is_separate) return false;
    unsigned flags = 0;
    int is_active = 1;
    TESSERA_REAL(cuDevicePrimaryCtxGetState)(device, &flags, &is_active);
    return is_active == 0;
  };
  return EndContexts([&] { return Real<CUresult (*)(CUdevice)>(kEntry)(device); }, has_ended);
}

template <EntryPoint kEntry>
CUresult ResetPrimary(CUdevice device) {
  const auto is_on_it = [&](const Context& context) {
    return context.device == device && !context.is_separate;
  };
  const auto reset = [&] {
    if (Run* run = Run::Joined(); run != nullptr && run->sm_count() > 0) {
      WaitForGreenContexts(device);
      for (const auto& stream : Streams::Get().List([](const Stream&) { return true; })) {
        DestroyTwins(*stream);  // CUDA forbids other threads' calls during a reset.
      }
      run->DestroyGreenContext();
    }
    return Real<CUresult (*)(CUdevice)>(kEntry)(device);
  };
  return EndContexts(reset, is_on_it);
}

CUresult CreateGreen(CUgreenCtx* green, CUdevResourceDesc sms, CUdevice device, unsigned flags) {
  TESSERA_CU_TRY(TESSERA_REAL(cuGreenCtxCreate)(green, sms, device, flags));
  Streams::Get().AddGreenContext(*green, device);
  return CUDA_SUCCESS;
}

CUresult DestroyGreen(CUgreenCtx green) {
  const auto no_samples = PauseSampling();
  TESSERA_CU_TRY(TESSERA_REAL(cuGreenCtxDestroy)(green));
  // Memory that was allocated in a green context belongs to the primary one, so it is not refunded.
  Streams::Get().Forget([&](const Context& context) { return context.green == green; });
  return CUDA_SUCCESS;
}

CUresult FinishSynchronize(const Context* context) {
  if (context != nullptr && context->green == nullptr && !context->is_separate) {
    TESSERA_CU_TRY(WaitForGreenContexts(context->device));
  }
  RefundReleasedPoolMemory();
  return CUDA_SUCCESS;
}

CUresult SynchronizeCurrent() {
  TESSERA_CU_TRY(TESSERA_REAL(cuCtxSynchronize)());
  return FinishSynchronize(Streams::Get().CurrentContext());
}

CUresult Synchronize(CUcontext handle) {
  TESSERA_CU_TRY(TESSERA_REAL(cuCtxSynchronize_v2)(handle));
  const PushedContext pushed(handle);
  return FinishSynchronize(Streams::Get().CurrentContext());
}

}  // namespace

void AddContextHandlers(HandlerTable& table) {
  TESSERA_HANDLE(table, kTracks, cuInit, Init);
  TESSERA_HANDLE_AS(table, kConfines, cuCtxCreate_v2, Create);
  TESSERA_HANDLE_AS(table, kConfines, cuCtxCreate_v3, Create);
  TESSERA_HANDLE_AS(table, kConfines, cuCtxCreate_v4, Create);
  TESSERA_HANDLE_AS(table, kTracks, cuCtxDestroy, Destroy);
  TESSERA_HANDLE_AS(table, kTracks, cuCtxDestroy_v2, Destroy);
  TESSERA_HANDLE_AS(table, kTracks, cuCtxDetach, Destroy);
  TESSERA_HANDLE_AS(table, kTracks, cuDevicePrimaryCtxRelease, ReleasePrimary);
  TESSERA_HANDLE_AS(table, kTracks, cuDevicePrimaryCtxRelease_v2, ReleasePrimary);
  TESSERA_HANDLE_AS(table, kTracks, cuDevicePrimaryCtxReset, ResetPrimary);
  TESSERA_HANDLE_AS(table, kTracks, cuDevicePrimaryCtxReset_v2, ResetPrimary);
  TESSERA_HANDLE(table, kTracks, cuGreenCtxCreate, CreateGreen);
  TESSERA_HANDLE(table, kTracks, cuGreenCtxDestroy, DestroyGreen);
  TESSERA_HANDLE(table, kConfines, cuCtxSynchronize, SynchronizeCurrent);
  TESSERA_HANDLE(table, kConfines, cuCtxSynchronize_v2, Synchronize);
}

}  // namespace tessera::stand_in
