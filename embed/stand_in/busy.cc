#include "tessera/embed/stand_in/busy.h"

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/pools.h"
#include "tessera/embed/stand_in/run_account.h"
#include "tessera/embed/stand_in/streams.h"

namespace tessera::stand_in {
namespace {

constexpr std::chrono::milliseconds kSamplePeriod(20);
constexpr int kSamplesPerUpdate = 10;

struct Sampling {
  // Held during a sample. Recursive, because destroying a context under it calls back into
  // libraries, which may destroy streams.
  std::recursive_mutex mutex;
  std::atomic<int> captures = 0;
  // Held while the sampling thread is inside the driver, which exit() tears down.
  std::mutex exit_mutex;
  bool is_exiting = false;
};

bool HasWork(const Stream& stream) {
  CUstream current = stream.current;
  // Only the owning thread can query a per-thread stream. The legacy stream is queried instead,
  // since it synchronizes with that stream.
  if (current == CU_STREAM_PER_THREAD) current = CU_STREAM_LEGACY;
  // Querying a green context's legacy stream would make that context current here. CUDA allows that
  // on only one thread at a time, and another thread may be using it.
  if (current == CU_STREAM_LEGACY && stream.context.green != nullptr) return false;
  const PushedContext pushed(current == CU_STREAM_LEGACY ? stream.context.handle : nullptr);
  return TESSERA_REAL(cuStreamQuery)(current) == CUDA_ERROR_NOT_READY;
}

bool AnyHasWork(const std::function<bool(const Stream&)>& is_wanted) {
  const auto lock = PauseSampling();
  if (IsAnyCapturing()) return false;
  const RelaxedCaptureMode relaxed;
  return std::ranges::any_of(
      Streams::Get().List(is_wanted),
      [](const std::shared_ptr<Stream>& stream) { return HasWork(*stream); });
}

void RecordBusyTime(RunAccount& account) {
  using Clock = std::chrono::steady_clock;
  Sampling& sampling = PerProcess<Sampling>();
  Clock::duration busy{};
  for (int64_t sample = 1;; ++sample) {
    const Clock::time_point start = Clock::now();
    std::this_thread::sleep_for(kSamplePeriod);
    const std::lock_guard lock(sampling.exit_mutex);
    if (sampling.is_exiting) return;
    if (AnyHasWork([](const Stream&) { return true; })) busy += Clock::now() - start;
    if (sample % kSamplesPerUpdate != 0) continue;
    RefundReleasedPoolMemory();
    // Update even if `busy` is zero, because the update also repairs a damaged registry entry.
    account.AddBusyTime(std::chrono::duration_cast<std::chrono::microseconds>(busy));
    busy = {};
  }
}

}  // namespace

bool IsSliceBusy(const void* slice_id, CUstream own_stream) {
  LoadDriver();
  return AnyHasWork([&](const Stream& stream) {
    return stream.home == own_stream || stream.last_scope_id == slice_id;
  });
}

void StartRecordingBusyTime(RunAccount& account) {
  // Exit handlers run in reverse order, so this one runs before those that cuInit has registered.
  std::atexit([] {
    Sampling& sampling = PerProcess<Sampling>();
    const std::lock_guard lock(sampling.exit_mutex);
    sampling.is_exiting = true;
  });
  // Block all signals in the sampling thread, so that only the program's own threads get them.
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &original);
  try {
    std::thread(RecordBusyTime, std::ref(account)).detach();
  } catch (const std::system_error&) {
    Refuse(CUDA_SUCCESS, "cannot start a thread, so busy time is not counted. Raise ulimit -u.");
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
}

std::unique_lock<std::recursive_mutex> PauseSampling() {
  return std::unique_lock(PerProcess<Sampling>().mutex);
}

void CountCaptures(int change) {
  const auto lock = PauseSampling();
  PerProcess<Sampling>().captures += change;
}

bool IsAnyCapturing() { return PerProcess<Sampling>().captures > 0; }

}  // namespace tessera::stand_in
