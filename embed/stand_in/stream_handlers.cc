// Making, destroying, capturing and waiting for streams.
#include "tessera/embed/stand_in/busy.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/pools.h"
#include "tessera/embed/stand_in/routing.h"

namespace tessera::stand_in {
namespace {

template <EntryPoint kEntry, typename... Priority>
CUresult Create(CUstream* stream, unsigned flags, Priority... priority) {
  TESSERA_CU_TRY(
      Real<CUresult (*)(CUstream*, unsigned, Priority...)>(kEntry)(stream, flags, priority...));
  if (Context* context = Streams::Get().CurrentContext())
    Streams::Get().Add(*stream, *context, flags);
  return CUDA_SUCCESS;
}

CUresult CreateInGreenContext(CUstream* stream, CUgreenCtx green, unsigned flags, int priority) {
  TESSERA_CU_TRY(TESSERA_REAL(cuGreenCtxStreamCreate)(stream, green, flags, priority));
  CUcontext handle = nullptr;
  TESSERA_REAL(cuCtxFromGreenCtx)(&handle, green);
  if (Context* context = Streams::Get().FindContext(handle)) {
    Streams::Get().Add(*stream, *context, flags);
  }
  return CUDA_SUCCESS;
}

template <EntryPoint kEntry>
CUresult Destroy(CUstream stream) {
  Retire(stream);
  return Real<CUresult (*)(CUstream)>(kEntry)(stream);
}

template <EntryPoint kEntry, typename... Rest>
CUresult BeginCapture(CUstream stream, Rest... rest) {
  const Route route(stream, IsPerThread(kEntry), Use::kQueue);
  TESSERA_CU_TRY(route.result());
  // CUDA refuses to capture the legacy stream, but would accept its twin. Pass the original handle,
  // so that the program gets the usual error.
  const bool is_legacy = stream == CU_STREAM_LEGACY || (stream == nullptr && !IsPerThread(kEntry));
  CountCaptures(1);
  const CUresult result =
      Real<CUresult (*)(CUstream, Rest...)>(kEntry)(is_legacy ? stream : route.stream(), rest...);
  if (result != CUDA_SUCCESS) CountCaptures(-1);
  return result;
}

template <EntryPoint kEntry>
CUresult EndCapture(CUstream stream, CUgraph* graph) {
  if (stream == nullptr && IsPerThread(kEntry)) stream = CU_STREAM_PER_THREAD;
  const Route route(stream, false, Use::kInspect);
  const bool was_capturing = IsCapturing(route.stream());
  const CUresult result = Real<CUresult (*)(CUstream, CUgraph*)>(kEntry)(route.stream(), graph);
  // Some failures end the capture, and some do not.
  if (was_capturing && !IsCapturing(route.stream())) CountCaptures(-1);
  return result;
}

template <EntryPoint kEntry>
CUresult Synchronize(CUstream stream) {
  constexpr bool kIsPerThread = IsPerThread(kEntry);
  const Route route(stream, kIsPerThread, Use::kWait);
  TESSERA_CU_TRY(route.result());
  TESSERA_CU_TRY(Real<CUresult (*)(CUstream)>(kEntry)(route.stream()));
  RefundReleasedPoolMemory();
  return CUDA_SUCCESS;
}

}  // namespace

void AddStreamHandlers(HandlerTable& table) {
  TESSERA_HANDLE_AS(table, kTracks, cuStreamCreate, Create);
  TESSERA_HANDLE_AS(table, kTracks, cuStreamCreateWithPriority, Create);
  TESSERA_HANDLE(table, kTracks, cuGreenCtxStreamCreate, CreateInGreenContext);
  TESSERA_HANDLE_AS(table, kTracks, cuStreamDestroy, Destroy);
  TESSERA_HANDLE_AS(table, kTracks, cuStreamDestroy_v2, Destroy);
  TESSERA_HANDLE_WITH_PTSZ(table, kConfines, cuStreamBeginCapture, BeginCapture);
  TESSERA_HANDLE_WITH_PTSZ(table, kConfines, cuStreamBeginCapture_v2, BeginCapture);
  TESSERA_HANDLE_WITH_PTSZ(table, kConfines, cuStreamBeginCaptureToGraph, BeginCapture);
  TESSERA_HANDLE_WITH_PTSZ(table, kConfines, cuStreamEndCapture, EndCapture);
  TESSERA_HANDLE_WITH_PTSZ(table, kConfines, cuStreamSynchronize, Synchronize);
}

}  // namespace tessera::stand_in
