// Choosing the stream that a call really goes to. See Note [Twin streams].
//
// Note [The default stream]: CUDA makes the legacy default stream and the blocking streams wait for
// each other, but twins can only be non-blocking. So the stand-in restores that order through the
// real legacy stream. Before a call on a blocking stream, the real legacy stream is made to wait
// for the legacy stream's twin. Before a call on the legacy stream, it is made to wait for the
// blocking streams' twins. The call's own twin then waits for its home stream, which the driver
// orders after the real legacy stream. No waits are added while a program uses only one kind.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "tessera/embed/stand_in/slices.h"
#include "tessera/embed/stand_in/streams.h"

namespace tessera::stand_in {

enum class Use {
  kQueue,    // The call adds work, which belongs to the calling thread's slice.
  kWait,     // The call waits for the stream's work, or asks whether that is done.
  kInspect,  // The call only needs the stream that has the latest work.
};

// Chooses the stream for one driver call. With Use::kQueue, other threads cannot queue work on the
// stream while the Route lives.
class Route {
 public:
  Route(CUstream given, bool null_is_per_thread, Use use) : stream_(given) {
    if (!is_routing.load(std::memory_order_relaxed)) return;
    if (given == nullptr) given = null_is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    result_ = Choose(given, use);
  }

  // If this is an error, the driver call must not be made.
  CUresult result() const { return result_; }
  CUstream stream() const { return stream_; }

 private:
  CUresult Choose(CUstream given, Use use);

  CUstream stream_;
  CUresult result_ = CUDA_SUCCESS;
  std::shared_ptr<Stream> known_;
  std::unique_lock<std::shared_mutex> legacy_order_;
  std::shared_lock<std::shared_mutex> blocking_order_;
  std::unique_lock<std::mutex> lock_;
};

// Forgets the stream that is registered under `key`, and destroys its twins. Work that is queued on
// the twins still finishes.
void Retire(const void* key);
// Destroys the twins, and routes the stream to its home again. Requires the stream's mutex.
void DestroyTwins(Stream& stream);

}  // namespace tessera::stand_in
