#include "tessera/device/emulated/queued_backend.h"

#include <condition_variable>
#include <cstring>
#include <future>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tessera/base/access.h"
#include "tessera/base/status.h"
#include "tessera/device/op_params.h"

namespace tessera::internal {
namespace {

// As on a real card, a caller blocks once this many tasks are queued, or this many bytes are
// waiting to be uploaded.
constexpr size_t kQueueDepth = 1024;
constexpr size_t kMaxStagedBytes = size_t{64} << 20;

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

struct HostTimestamp final : Timestamp {
  absl::StatusOr<double> SecondsSince(Timestamp& earlier) override {
    return std::chrono::duration<double>(time.get() -
                                         static_cast<HostTimestamp&>(earlier).time.get())
        .count();
  }

  std::shared_future<std::chrono::steady_clock::time_point> time;
};

// A kernel call that owns its arguments.
class DetachedCall {
 public:
  explicit DetachedCall(const KernelCall& call)
      : op_(call.op), params_(call.context.params->Clone()), plan_(call.plan) {
    const KernelContext& original = call.context;
    for (const TensorView* view : original.inputs) views_.push_back(*view);
    for (const TensorView* view : original.outputs) views_.push_back(*view);
    scalars_.resize(views_.size());
    for (size_t i = 0; i < views_.size(); ++i) {
      TensorView& view = views_[i];
      if (view.is_host_scalar) view.data = std::memcpy(&scalars_[i], view.data, view.bytes());
      pointers_.push_back(&view);
    }
    context_.inputs = absl::MakeConstSpan(pointers_).first(original.inputs.size());
    context_.outputs = absl::MakeConstSpan(pointers_).last(original.outputs.size());
    context_.scratch = original.scratch;
    context_.scratch_bytes = original.scratch_bytes;
    context_.fault = original.fault;
    context_.threads = &one_thread_;
    context_.params = params_.get();
    context_.plan = plan_.get();
  }

  // Returns the kernel's error only if it has no FaultSink to report it to.
  absl::Status Run() {
    absl::Status status = op_.cpu.run(context_);
    FaultRecord* record = StateOf(context_.fault).record;
    if (status.ok() || record == nullptr) return At(op_.name, status);
    if (record->failed == 0) *record = {1, &op_, 0, 0, new absl::Status(std::move(status))};
    return absl::OkStatus();
  }

 private:
  const OpDef& op_;
  const std::shared_ptr<const Params> params_;
  const std::shared_ptr<const KernelPlan> plan_;
  std::vector<TensorView> views_;
  std::vector<int64_t> scalars_;
  std::vector<const TensorView*> pointers_;
  Threads one_thread_;
  KernelContext context_ = {.inputs = {}, .outputs = {}, .attrs = params_->attrs()};
};

}  // namespace

QueuedBackend::QueuedBackend(std::unique_ptr<PageSource> pages, std::chrono::microseconds max_delay,
                             uint64_t seed)
    : DeviceBackend({.defers_kernels = true}),
      pages_(std::move(pages)),
      max_delay_(max_delay),
      seed_(seed),
      queue_(1, kQueueDepth) {}

void QueuedBackend::Delay() {
  if (max_delay_.count() <= 0) return;
  std::seed_seq seeds = {seed_, seed_ >> 32, delays_++};
  const auto delay = std::minstd_rand(seeds)() % (max_delay_.count() + 1);
  std::this_thread::sleep_for(std::chrono::microseconds(delay));
}

void QueuedBackend::Enqueue(absl::AnyInvocable<void()> task) {
  ++unfinished_;
  queue_.Post([this, task = std::move(task)]() mutable {
    Delay();
    task();
    task = nullptr;  // Release the task's captures before the stream counts as idle.
    --unfinished_;
  });
}

absl::AnyInvocable<void()> QueuedBackend::Detach(const KernelCall& call) {
  return [this, detached = std::make_unique<DetachedCall>(call)] {
    const absl::Status status = detached->Run();
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    failure_.Update(status);
  };
}

absl::Status QueuedBackend::Launch(KernelCall& call) {
  Enqueue(Detach(call));
  return absl::OkStatus();
}

absl::Status QueuedBackend::CopyFromHost(void* to, const void* from, size_t bytes) {
  if (staged_bytes_ + bytes > kMaxStagedBytes) return CopyToHost(to, from, bytes);
  const char* source = static_cast<const char*>(from);
  staged_bytes_ += bytes;
  Enqueue([this, to, staged = std::vector<char>(source, source + bytes)] {
    std::memcpy(to, staged.data(), staged.size());
    staged_bytes_ -= staged.size();
  });
  return absl::OkStatus();
}

absl::Status QueuedBackend::CopyToHost(void* to, const void* from, size_t bytes) {
  TESSERA_RETURN_IF_ERROR(CopyFrom(*this, to, from, bytes));
  return Synchronize();
}

absl::Status QueuedBackend::CopyFrom(Stream&, void* to, const void* from, size_t bytes) {
  Enqueue([=] { std::memcpy(to, from, bytes); });
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Event>> QueuedBackend::Record() {
  auto event = std::make_shared<HostEvent>();
  if (IsIdle()) {
    event->Signal();
  } else {
    queue_.Post([event] { event->Signal(); });
  }
  return event;
}

absl::Status QueuedBackend::WaitFor(const std::shared_ptr<Event>& event) {
  if (!event->IsDone()) Enqueue([event] { event->Wait().IgnoreError(); });
  return absl::OkStatus();
}

std::unique_ptr<Timestamp> QueuedBackend::RecordTime() {
  std::promise<std::chrono::steady_clock::time_point> time;
  auto stamp = std::make_unique<HostTimestamp>();
  stamp->time = time.get_future();
  queue_.Post(
      [time = std::move(time)]() mutable { time.set_value(std::chrono::steady_clock::now()); });
  return stamp;
}

absl::Status QueuedBackend::Synchronize() {
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> event, Record());
  TESSERA_RETURN_IF_ERROR(event->Wait());
  const std::lock_guard lock(mutex_);
  return failure_;
}

}  // namespace tessera::internal
