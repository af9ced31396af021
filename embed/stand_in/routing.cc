#include "tessera/embed/stand_in/routing.h"

#include <algorithm>

#include "tessera/embed/stand_in/busy.h"

namespace tessera::stand_in {
namespace {

// The caller of the functions below must hold the stream's mutex.

// Makes `later` wait for the work that `earlier` has now.
CUresult Order(Stream& stream, CUstream earlier, CUstream later) {
  const RelaxedCaptureMode relaxed;
  // A default stream's handle refers to the current context, and a new event belongs to it.
  const bool needs_context = stream.kind != Stream::Kind::kNonBlocking || stream.event == nullptr;
  const PushedContext pushed(needs_context ? stream.context.handle : nullptr);
  if (stream.event == nullptr) {
    TESSERA_CU_TRY(TESSERA_REAL(cuEventCreate)(&stream.event, CU_EVENT_DISABLE_TIMING));
  }
  TESSERA_CU_TRY(TESSERA_REAL(cuEventRecord)(stream.event, earlier));
  return TESSERA_REAL(cuStreamWaitEvent)(later, stream.event, 0);
}

CUresult MakeLegacyWaitFor(Stream& stream) {
  if (!stream.is_ahead_of_legacy || IsCapturing(stream.current)) return CUDA_SUCCESS;
  stream.is_ahead_of_legacy = false;
  return Order(stream, stream.current, CU_STREAM_LEGACY);
}

CUresult FindTwin(Stream& stream, CUgreenCtx green, int priority, CUstream& twin) {
  for (const Stream::Twin& known : stream.twins) {
    if (known.green != green || known.priority != priority) continue;
    twin = known.handle;
    return CUDA_SUCCESS;
  }
  const RelaxedCaptureMode relaxed;
  const PushedContext pushed(stream.context.handle);
  TESSERA_CU_TRY(
      green != nullptr
          ? TESSERA_REAL(cuGreenCtxStreamCreate)(&twin, green, CU_STREAM_NON_BLOCKING, priority)
          : TESSERA_REAL(cuStreamCreateWithPriority)(&twin, CU_STREAM_NON_BLOCKING, priority));
  stream.twins.push_back({green, priority, twin});
  return CUDA_SUCCESS;
}

CUresult FindTarget(Stream& stream, const std::optional<Placement>& placement, CUstream& target) {
  const Context& context = stream.context;
  target = stream.home;
  if (!placement || placement->device != context.device) return CUDA_SUCCESS;
  const bool stays_on_sms = placement->green == nullptr || placement->green == context.green ||
                            (placement->allows_any_green && context.green != nullptr);
  if (stays_on_sms && placement->priority >= stream.priority) return CUDA_SUCCESS;
  if (!stays_on_sms && context.is_separate) {
    return Refuse(CUDA_ERROR_NOT_PERMITTED,
                  "a context that cuCtxCreate has made outside a slice cannot run on the slice's "
                  "SMs. Use the primary context, or make it inside the GuestScope.");
  }
  return FindTwin(stream, stays_on_sms ? context.green : placement->green,
                  std::min(stream.priority, placement->priority), target);
}

// The next two functions also require the context's `order` lock. They set `must_wait_for_home` if
// the stream's twin must wait for its home stream. See Note [The default stream].

CUresult OrderLegacyAfterBlockingStreams(Context& context, bool& must_wait_for_home) {
  must_wait_for_home = context.has_new_blocking_work.exchange(false);
  if (!must_wait_for_home) return CUDA_SUCCESS;
  const auto is_blocking = [&](const Stream& other) {
    return &other.context == &context && other.kind == Stream::Kind::kBlocking;
  };
  for (const std::shared_ptr<Stream>& other : Streams::Get().List(is_blocking)) {
    const std::lock_guard lock(other->mutex);
    TESSERA_CU_TRY(MakeLegacyWaitFor(*other));
  }
  return CUDA_SUCCESS;
}

CUresult OrderLegacyAfterItsTwin(Stream& stream, bool& must_wait_for_home) {
  Context& context = stream.context;
  context.has_new_blocking_work = true;
  must_wait_for_home =
      stream.legacy_calls_seen != context.legacy_calls && !IsCapturing(stream.current);
  if (!must_wait_for_home) return CUDA_SUCCESS;
  stream.legacy_calls_seen = context.legacy_calls;
  const std::lock_guard lock(context.legacy.mutex);
  return MakeLegacyWaitFor(context.legacy);
}

// A stream that is being captured stays where its capture began.
CUresult Move(Stream& stream, CUstream target) {
  if (target == stream.current || IsCapturing(stream.current)) return CUDA_SUCCESS;
  TESSERA_CU_TRY(Order(stream, stream.current, target));
  stream.current = target;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult Route::Choose(CUstream given, Use use) {
  known_ = Streams::Get().Find(given);
  if (known_ == nullptr) return CUDA_SUCCESS;  // Let the driver report the invalid stream.
  Stream& stream = *known_;
  const bool is_legacy = stream.kind == Stream::Kind::kLegacy;
  stream_ = stream.current;
  if (use == Use::kInspect || (use == Use::kWait && !is_legacy)) return CUDA_SUCCESS;

  std::optional<Placement> placement;
  if (use == Use::kQueue) TESSERA_CU_TRY(FindPlacement(placement));
  if (is_legacy) legacy_order_ = std::unique_lock(stream.context.order);
  if (stream.kind == Stream::Kind::kBlocking)
    blocking_order_ = std::shared_lock(stream.context.order);
  lock_ = std::unique_lock(stream.mutex);

  if (use == Use::kQueue) {
    CUstream target = nullptr;
    TESSERA_CU_TRY(FindTarget(stream, placement, target));
    TESSERA_CU_TRY(Move(stream, target));
    stream.last_scope_id.store(placement ? placement->scope_id : nullptr,
                               std::memory_order_relaxed);
  }
  stream_ = stream.current;
  const bool is_on_twin = stream_ != stream.home;
  bool must_wait_for_home = false;
  if (is_legacy)
    TESSERA_CU_TRY(OrderLegacyAfterBlockingStreams(stream.context, must_wait_for_home));
  if (blocking_order_) TESSERA_CU_TRY(OrderLegacyAfterItsTwin(stream, must_wait_for_home));
  if (must_wait_for_home && is_on_twin) TESSERA_CU_TRY(Order(stream, stream.home, stream_));

  if (use == Use::kWait) {
    lock_.unlock();
    legacy_order_.unlock();
    return CUDA_SUCCESS;
  }
  stream.is_ahead_of_legacy = is_on_twin;
  if (is_legacy) ++stream.context.legacy_calls;
  return CUDA_SUCCESS;
}

void DestroyTwins(Stream& stream) {
  stream.current = stream.home;
  stream.is_ahead_of_legacy = false;
  for (const Stream::Twin& twin : std::exchange(stream.twins, {})) {
    TESSERA_REAL(cuStreamDestroy_v2)(twin.handle);
  }
  if (stream.event != nullptr)
    TESSERA_REAL(cuEventDestroy_v2)(std::exchange(stream.event, nullptr));
}

void Retire(const void* key) {
  std::shared_ptr<Stream> stream;
  {
    const auto no_samples = PauseSampling();
    stream = Streams::Get().Remove(key);
  }
  if (stream == nullptr) return;
  std::shared_lock order(stream->context.order, std::defer_lock);
  if (stream->kind == Stream::Kind::kBlocking) order.lock();
  const std::lock_guard lock(stream->mutex);
  if (order && stream->is_ahead_of_legacy) {
    MakeLegacyWaitFor(*stream);
    stream->context.has_new_blocking_work = true;
  }
  DestroyTwins(*stream);
}

}  // namespace tessera::stand_in
