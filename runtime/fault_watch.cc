#include "tessera/runtime/fault_watch.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "tessera/base/status.h"
#include "tessera/runtime/op_def.h"

namespace tessera::internal {

absl::Status DescribeFault(const FaultRecord& record) {
  return Invalid(absl::StrReplaceAll(
      record.op->fault_message,
      {{"$0", absl::StrCat(record.value)}, {"$1", absl::StrCat(record.bound)}}));
}

Mailbox::Mailbox(std::shared_ptr<void> memory, std::string device)
    : memory_(std::move(memory)),
      record_(new (memory_.get()) FaultRecord{}),
      device_(std::move(device)) {}

void Mailbox::Post(const OpDef& op, int64_t sequence, const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (record_->claimed != 0) return;
  posted_ = status;
  Sink(op, sequence).Report(0);
}

absl::Status Mailbox::Check(int64_t limit) {
  const int64_t sequence = __atomic_load_n(&record_->sequence, __ATOMIC_ACQUIRE);
  if (sequence == 0 || sequence > limit) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  const absl::Status cause = posted_.ok() ? DescribeFault(*record_) : posted_;
  return Error(cause.code(), record_->op->name, " on ", device_, ": ", cause.message(),
               " Until Sync() has reported this, reads from that device and its consumers fail.");
}

absl::StatusOr<FaultWatch::Mark> FaultWatch::Arm() {
  std::unique_lock lock(mutex_);
  if (own_.mailbox == nullptr) {
    std::shared_ptr<void> memory = stream_.NewMailbox();
    if (memory == nullptr) return Exhausted("no pinned host memory is left. Free some.");
    own_.mailbox = std::make_shared<Mailbox>(std::move(memory), device_);
  }
  ++own_.sequence;
  Mark mark = own_;
  lock.unlock();
  Watch(mark);
  return mark;
}

void FaultWatch::Watch(const Mark& mark) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(marks_, mark.mailbox, &Mark::mailbox);
  if (known == marks_.end()) {
    marks_.push_back(mark);
  } else {
    known->sequence = std::max(known->sequence, mark.sequence);
  }
  watching_ = true;
}

std::vector<FaultWatch::Mark> FaultWatch::Marks() {
  if (!watching_) return {};
  const std::lock_guard lock(mutex_);
  return marks_;
}

void FaultWatch::Inherit(FaultWatch& source) {
  for (const Mark& mark : source.Marks()) Watch(mark);
}

absl::Status FaultWatch::Check() {
  for (const Mark& mark : Marks()) TESSERA_RETURN_IF_ERROR(mark.mailbox->Check(mark.sequence));
  return absl::OkStatus();
}

absl::Status FaultWatch::Settle() {
  const std::vector<Mark> settled = Marks();
  TESSERA_RETURN_IF_ERROR(stream_.Synchronize());
  absl::Status status;
  const std::lock_guard lock(mutex_);
  for (const Mark& mark : settled) {
    const absl::Status fault = mark.mailbox->Check(mark.sequence);
    status.Update(fault);
    // Consumers may still watch a used mailbox, so it is replaced, not cleared.
    if (!fault.ok() && mark.mailbox == own_.mailbox) own_.mailbox = nullptr;
    std::erase_if(marks_, [&](const Mark& now) {
      return now.mailbox == mark.mailbox && (!fault.ok() || now.sequence == mark.sequence);
    });
  }
  watching_ = !marks_.empty();
  return status;
}

}  // namespace tessera::internal
