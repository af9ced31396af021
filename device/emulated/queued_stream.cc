#include "tessera/device/emulated/queued_stream.h"

#include <condition_variable>
#include <cstring>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

// As on a card, a caller that runs this far ahead waits, and so does one with this much to upload.
constexpr size_t kQueueDepth = 1024;
constexpr size_t kMostStagedBytes = size_t{64} << 20;

class HostEvent final : public Event {
 public:
  void Signal() {
    const std::lock_guard lock(mutex_);
    done_ = true;
    signalled_.notify_all();
  }
  bool IsDone() override { return done_; }
  absl::Status Wait() override {
    std::unique_lock lock(mutex_);
    signalled_.wait(lock, [&] { return done_.load(); });
    return absl::OkStatus();
  }

 private:
  std::mutex mutex_;
  std::condition_variable signalled_;
  std::atomic<bool> done_ = false;
};

struct HostStamp final : Stamp {
  absl::StatusOr<double> SecondsSince(Stamp& earlier) override {
    return std::chrono::duration<double>(time.get() - static_cast<HostStamp&>(earlier).time.get())
        .count();
  }

  std::shared_future<std::chrono::steady_clock::time_point> time;
};

}  // namespace

QueuedStream::QueuedStream(std::chrono::microseconds max_delay, uint64_t seed)
    : max_delay_(max_delay), seed_(seed), queue_(1, kQueueDepth) {}

void QueuedStream::Delay() {
  if (max_delay_.count() <= 0) return;
  std::seed_seq seeds = {seed_, seed_ >> 32, delays_++};
  const auto delay = std::minstd_rand(seeds)() % (max_delay_.count() + 1);
  std::this_thread::sleep_for(std::chrono::microseconds(delay));
}

void QueuedStream::Enqueue(absl::AnyInvocable<void()> task) {
  ++unfinished_;
  queue_.Post([this, task = std::move(task)]() mutable {
    Delay();
    task();
    --unfinished_;
  });
}

absl::Status QueuedStream::Launch(const Work& work) {
  Enqueue([kernel = work.Detach()]() mutable {
    Threads one;
    kernel(one);
  });
  return absl::OkStatus();
}

absl::Status QueuedStream::CopyFromHost(void* to, const void* from, size_t bytes) {
  if (staged_bytes_ + bytes > kMostStagedBytes) return CopyToHost(to, from, bytes);
  const char* source = static_cast<const char*>(from);
  staged_bytes_ += bytes;
  Enqueue([this, to, staged = std::vector<char>(source, source + bytes)] {
    std::memcpy(to, staged.data(), staged.size());
    staged_bytes_ -= staged.size();
  });
  return absl::OkStatus();
}

absl::Status QueuedStream::CopyToHost(void* to, const void* from, size_t bytes) {
  TESSERA_RETURN_IF_ERROR(CopyFrom(*this, to, from, bytes));
  return Synchronize();
}

absl::Status QueuedStream::CopyFrom(Stream&, void* to, const void* from, size_t bytes) {
  Enqueue([=] { std::memcpy(to, from, bytes); });
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Event>> QueuedStream::Record() {
  auto event = std::make_shared<HostEvent>();
  if (IsIdle()) {
    event->Signal();
  } else {
    queue_.Post([event] { event->Signal(); });
  }
  return event;
}

absl::Status QueuedStream::WaitFor(const std::shared_ptr<Event>& event) {
  if (!event->IsDone()) Enqueue([event] { event->Wait().IgnoreError(); });
  return absl::OkStatus();
}

std::unique_ptr<Stamp> QueuedStream::NewStamp() {
  std::promise<std::chrono::steady_clock::time_point> time;
  auto stamp = std::make_unique<HostStamp>();
  stamp->time = time.get_future();
  queue_.Post(
      [time = std::move(time)]() mutable { time.set_value(std::chrono::steady_clock::now()); });
  return stamp;
}

absl::Status QueuedStream::Synchronize() {
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> event, Record());
  return event->Wait();
}

}  // namespace tessera::internal
