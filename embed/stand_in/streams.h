// The program's contexts and streams, as far as the stand-in knows them.
//
// Note [Twin streams]: a kernel runs on the SMs of its stream's context. The program keeps its
// primary context and its own streams, here called home streams. The stand-in redirects the work of
// each home stream to a twin: a stream that it creates in the slice's green context. When a thread
// in another slice, or in none, uses the same stream, the new target first waits for the previous
// one. So a slice changes where work runs, but never its order.
//
// Making the green context current instead would be simpler, but gives wrong results. In a green
// context, the per-thread default stream launches nothing, and the default stream and cudaMemcpy do
// not wait for blocking streams.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "tessera/embed/stand_in/driver.h"

namespace tessera::stand_in {

struct Context;

// One of the program's streams. Its mutex is held while work is queued on it.
struct Stream {
  enum class Kind { kLegacy, kBlocking, kNonBlocking };
  struct Twin {
    CUgreenCtx green;
    int priority;
    CUstream handle;
  };

  Context& context;
  CUstream home;  // The handle that the program has.
  const Kind kind;
  const int priority = 0;

  // Either `home` or a twin, whichever has the stream's latest work.
  std::atomic<CUstream> current = home;
  std::atomic<const void*> last_scope_id = nullptr;

  std::mutex mutex{};  // Guards the members below.
  std::vector<Twin> twins{};
  CUevent event = nullptr;
  // See Note [The default stream].
  bool is_ahead_of_legacy = false;
  uint64_t legacy_calls_seen = 0;
};

// One of the program's contexts. Never freed, so that streams and allocations can point to it.
struct Context {
  CUcontext handle;
  const CUdevice device;
  CUgreenCtx green = nullptr;
  // True for a context from cuCtxCreate, which shares nothing with the primary and green contexts.
  const bool is_separate = false;

  // See Note [The default stream]. A call on the legacy stream locks `order` exclusively, and a
  // call on a blocking stream takes a shared lock. Taken before any stream's mutex.
  std::shared_mutex order{};
  uint64_t legacy_calls = 0;
  std::atomic<bool> has_new_blocking_work = false;
  Stream legacy{*this, CU_STREAM_LEGACY, Stream::Kind::kLegacy};
};

// Every method is thread-safe.
class Streams {
 public:
  static Streams& Get();

  // Null if no context is current.
  Context* CurrentContext();
  Context* FindContext(CUcontext handle);
  Context& AddGreenContext(CUgreenCtx green, CUdevice device);
  void AddSeparateContext(CUcontext handle, CUdevice device);
  std::vector<Context*> ListContexts();
  // Removes the contexts for which `has_ended` is true, and their streams.
  void Forget(const std::function<bool(const Context&)>& has_ended);

  void Add(CUstream handle, Context& context, unsigned flags);
  // `handle` may be CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, but not null. Returns null for an
  // unknown stream.
  std::shared_ptr<Stream> Find(CUstream handle);
  // Unregisters the stream without destroying it.
  std::shared_ptr<Stream> Remove(const void* key);
  // Includes each context's legacy stream.
  std::vector<std::shared_ptr<Stream>> List(const std::function<bool(const Stream&)>& is_wanted);

 private:
  std::shared_ptr<Stream> FindPerThread(Context& context);

  std::shared_mutex mutex_;
  std::unordered_map<CUcontext, Context*> contexts_;
  // Keyed by handle. A per-thread stream has no unique handle, so its key is its Stream's address.
  std::unordered_map<const void*, std::shared_ptr<Stream>> streams_;
};

}  // namespace tessera::stand_in
