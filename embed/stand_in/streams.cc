#include "tessera/embed/stand_in/streams.h"

#include <pthread.h>

#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/routing.h"

namespace tessera::stand_in {
namespace {

using OwnStreams = std::vector<std::shared_ptr<Stream>>;

// Cleans up a thread's per-thread streams. Unlike a thread_local's destructor, a pthread key's does
// not run during exit(), when programs may still use CUDA.
struct PerThreadKey {
  PerThreadKey() { pthread_key_create(&key, EndThread); }

  static void EndThread(void* value) {
    const std::unique_ptr<OwnStreams> own(static_cast<OwnStreams*>(value));
    for (const std::shared_ptr<Stream>& stream : *own) Retire(stream.get());
  }

  pthread_key_t key = {};
};

std::shared_ptr<Stream> LegacyOf(Context& context) {
  return {std::shared_ptr<Stream>(), &context.legacy};
}

}  // namespace

Streams& Streams::Get() { return PerProcess<Streams>(); }

Context* Streams::FindContext(CUcontext handle) {
  const std::shared_lock lock(mutex_);
  const auto found = contexts_.find(handle);
  return found == contexts_.end() ? nullptr : found->second;
}

Context* Streams::CurrentContext() {
  CUcontext handle = nullptr;
  if (TESSERA_REAL(cuCtxGetCurrent)(&handle) != CUDA_SUCCESS || handle == nullptr) return nullptr;
  if (Context* known = FindContext(handle)) return known;
  // The stand-in sees every other kind of context being made, so this is a primary one.
  CUdevice device = 0;
  if (TESSERA_REAL(cuCtxGetDevice)(&device) != CUDA_SUCCESS) return nullptr;
  const std::lock_guard lock(mutex_);
  Context*& context = contexts_[handle];
  if (context == nullptr) context = new Context{handle, device};
  return context;
}

Context& Streams::AddGreenContext(CUgreenCtx green, CUdevice device) {
  CUcontext handle = nullptr;
  TESSERA_REAL(cuCtxFromGreenCtx)(&handle, green);
  const std::lock_guard lock(mutex_);
  Context*& context = contexts_[handle];
  if (context == nullptr || context->green != green) context = new Context{handle, device, green};
  return *context;
}

void Streams::AddSeparateContext(CUcontext handle, CUdevice device) {
  const std::lock_guard lock(mutex_);
  contexts_[handle] = new Context{handle, device, nullptr, true};
}

std::vector<Context*> Streams::ListContexts() {
  const std::shared_lock lock(mutex_);
  std::vector<Context*> contexts;
  contexts.reserve(contexts_.size());
  for (const auto& [handle, context] : contexts_) contexts.push_back(context);
  return contexts;
}

void Streams::Forget(const std::function<bool(const Context&)>& has_ended) {
  const std::lock_guard lock(mutex_);
  std::erase_if(streams_, [&](const auto& entry) { return has_ended(entry.second->context); });
  std::erase_if(contexts_, [&](const auto& entry) { return has_ended(*entry.second); });
}

void Streams::Add(CUstream handle, Context& context, unsigned flags) {
  int priority = 0;
  TESSERA_REAL(cuStreamGetPriority)(handle, &priority);
  const bool blocks = (flags & CU_STREAM_NON_BLOCKING) == 0;
  std::shared_ptr<Stream> stream(new Stream{
      context, handle, blocks ? Stream::Kind::kBlocking : Stream::Kind::kNonBlocking, priority});
  const std::lock_guard lock(mutex_);
  streams_[handle] = std::move(stream);
}

std::shared_ptr<Stream> Streams::FindPerThread(Context& context) {
  const pthread_key_t key = PerProcess<PerThreadKey>().key;
  auto* own = static_cast<OwnStreams*>(pthread_getspecific(key));
  if (own == nullptr) {
    own = new OwnStreams;
    pthread_setspecific(key, own);
  }
  for (const std::shared_ptr<Stream>& stream : *own) {
    if (&stream->context == &context) return stream;
  }
  const std::shared_ptr<Stream>& stream =
      own->emplace_back(new Stream{context, CU_STREAM_PER_THREAD, Stream::Kind::kBlocking});
  const std::lock_guard lock(mutex_);
  streams_[stream.get()] = stream;
  return stream;
}

std::shared_ptr<Stream> Streams::Find(CUstream handle) {
  if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    Context* context = CurrentContext();
    if (context == nullptr) return nullptr;
    return handle == CU_STREAM_LEGACY ? LegacyOf(*context) : FindPerThread(*context);
  }
  const std::shared_lock lock(mutex_);
  const auto found = streams_.find(handle);
  return found == streams_.end() ? nullptr : found->second;
}

std::shared_ptr<Stream> Streams::Remove(const void* key) {
  const std::lock_guard lock(mutex_);
  auto entry = streams_.extract(key);
  return entry ? std::move(entry.mapped()) : nullptr;
}

std::vector<std::shared_ptr<Stream>> Streams::List(
    const std::function<bool(const Stream&)>& is_wanted) {
  const std::shared_lock lock(mutex_);
  std::vector<std::shared_ptr<Stream>> found;
  for (const auto& [handle, context] : contexts_) {
    if (is_wanted(context->legacy)) found.push_back(LegacyOf(*context));
  }
  for (const auto& [key, stream] : streams_) {
    if (is_wanted(*stream)) found.push_back(stream);
  }
  return found;
}

}  // namespace tessera::stand_in
