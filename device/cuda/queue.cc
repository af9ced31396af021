#include "tessera/device/cuda/queue.h"

namespace tessera::internal {
namespace {

// An event that is recorded once.
class OneShotEvent final : public Timestamp {
 public:
  ~OneShotEvent() override {
    if (handle != nullptr) Cu().cuEventDestroy(handle);
  }

  absl::Status Record(CUcontext context, CUstream stream, CUevent_flags flags) {
    const CurrentContext current(context);
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuEventCreate, &handle, flags));
    return TESSERA_CU(cuEventRecord, handle, stream);
  }

  absl::StatusOr<double> SecondsSince(Timestamp& earlier) override {
    float milliseconds = 0;
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuEventSynchronize, handle));
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuEventElapsedTime, &milliseconds,
                                       static_cast<OneShotEvent&>(earlier).handle, handle));
    return milliseconds * 1e-3;
  }

  CUevent handle = nullptr;
};

}  // namespace

class Queue::QueueEvent final : public Event {
 public:
  QueueEvent(std::shared_ptr<Queue> queue, CUevent event)
      : queue_(std::move(queue)), event_(event) {}
  ~QueueEvent() override {
    const std::lock_guard lock(queue_->lock_);
    queue_->free_events_.push_back(event_);
  }

  CUevent handle() const { return event_; }
  // After an error nothing more will run on the stream, so an error counts as done.
  bool IsDone() override { return Cu().cuEventQuery(event_) != CUDA_ERROR_NOT_READY; }
  absl::Status Wait() override { return TESSERA_CU(cuEventSynchronize, event_); }

 private:
  const std::shared_ptr<Queue> queue_;
  CUevent event_;
};

absl::StatusOr<std::shared_ptr<Queue>> Queue::Create(Card& card, const SmAssignment& assignment) {
  const CurrentContext current(card.context());
  int least = 0;
  int greatest = 0;
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuCtxGetStreamPriorityRange, &least, &greatest));
  if (assignment.priority > least || assignment.priority < greatest) {
    return Invalid("the card has no priority ", assignment.priority, ". Give ", greatest,
                   " (most urgent) to ", least, ".");
  }
  auto queue = std::make_shared<Queue>(card, assignment);
  if (assignment.whole_card) {
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuStreamCreateWithPriority, &queue->stream_,
                                       CU_STREAM_NON_BLOCKING, assignment.priority));
  } else {
    TESSERA_ASSIGN_OR_RETURN(queue->green_, card.GreenContextOn(assignment.sms));
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuGreenCtxStreamCreate, &queue->stream_,
                                       queue->green_.handle, CU_STREAM_NON_BLOCKING,
                                       assignment.priority));
  }
  return queue;
}

Queue::~Queue() {
  const CurrentContext current(card_.context());
  for (CUevent event : free_events_) Cu().cuEventDestroy(event);
  if (stream_ == nullptr) return;
  Cu().cuStreamSynchronize(stream_);
  Cu().cuStreamDestroy(stream_);
}

absl::StatusOr<std::shared_ptr<Event>> Queue::Record() { return RecordOn(stream_); }

absl::StatusOr<std::shared_ptr<Event>> Queue::RecordOnGuest(CUstream guest) {
  if (guest == stream_) return nullptr;
  const CurrentContext current(card_.context());  // A default stream is per context.
  return RecordOn(guest);
}

// A card's primary context and its green contexts accept each other's events.
absl::StatusOr<std::shared_ptr<Event>> Queue::RecordOn(CUstream stream) {
  CUevent handle = nullptr;
  if (const std::lock_guard lock(lock_); !free_events_.empty()) {
    handle = free_events_.back();
    free_events_.pop_back();
  }
  if (handle == nullptr) {
    const CurrentContext current(context());
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuEventCreate, &handle, CU_EVENT_DISABLE_TIMING));
  }
  auto event = std::make_shared<QueueEvent>(shared_from_this(), handle);
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuEventRecord, handle, stream));
  return event;
}

absl::Status Queue::WaitFor(Event& event) {
  return TESSERA_CU(cuStreamWaitEvent, stream_, static_cast<QueueEvent&>(event).handle(), 0);
}

absl::Status Queue::MakeGuestWait(CUstream guest) {
  if (guest == stream_) return absl::OkStatus();
  const CurrentContext current(card_.context());  // A default stream is per context.
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> tail, Record());
  return TESSERA_CU(cuStreamWaitEvent, guest, static_cast<QueueEvent&>(*tail).handle(), 0);
}

absl::Status Queue::WaitForGuest(CUstream guest) {
  if (guest == stream_) return absl::OkStatus();
  const CurrentContext current(card_.context());
  CUcontext theirs = nullptr;
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuStreamGetCtx, guest, &theirs));
  OneShotEvent tail;
  TESSERA_RETURN_IF_ERROR(tail.Record(theirs, guest, CU_EVENT_DISABLE_TIMING));
  return TESSERA_CU(cuStreamWaitEvent, stream_, tail.handle, 0);
}

std::unique_ptr<Timestamp> Queue::RecordTime() {
  auto stamp = std::make_unique<OneShotEvent>();
  if (!stamp->Record(context(), stream_, CU_EVENT_DEFAULT).ok()) return nullptr;
  return stamp;
}

absl::Status Queue::Synchronize() { return TESSERA_CU(cuStreamSynchronize, stream_); }

bool Queue::IsIdle() { return Cu().cuStreamQuery(stream_) != CUDA_ERROR_NOT_READY; }

}  // namespace tessera::internal
