#include "tessera/runtime/tensor/failures.h"

#include <algorithm>

namespace tessera::internal {

std::shared_ptr<Failure> UnreadFailures::Add(absl::Status status) {
  constexpr size_t kMaxUnreadFailures = 256;
  auto failure = std::make_shared<Failure>(std::move(status));
  const std::lock_guard lock(mutex_);
  std::erase_if(failures_, [](const auto& old) { return old->seen.load(); });
  if (failures_.size() == kMaxUnreadFailures) failures_.pop_back();
  failures_.push_back(failure);
  return failure;
}

absl::Status UnreadFailures::Take() {
  const std::lock_guard lock(mutex_);
  const auto unread = std::ranges::find_if(failures_, [](const auto& old) { return !old->seen; });
  absl::Status status = unread == failures_.end() ? absl::OkStatus() : (*unread)->status;
  failures_.clear();
  return status;
}

}  // namespace tessera::internal
