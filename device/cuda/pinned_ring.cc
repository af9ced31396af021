#include "tessera/device/cuda/pinned_ring.h"

#include <algorithm>
#include <cstring>

namespace tessera::internal {
namespace {

constexpr size_t kMaxBuffers = (size_t{64} << 20) / Card::kUploadBufferBytes;

}  // namespace

PinnedRing::~PinnedRing() {
  if (!in_flight_.empty()) in_flight_.back().read->Wait().IgnoreError();
}

absl::StatusOr<std::shared_ptr<void>> PinnedRing::TakeBuffer() {
  if (in_flight_.size() == kMaxBuffers) TESSERA_RETURN_IF_ERROR(in_flight_.front().read->Wait());
  while (!in_flight_.empty() && in_flight_.front().read->IsDone()) in_flight_.pop_front();
  std::shared_ptr<void> buffer = card_.NewUploadBuffer();
  if (buffer == nullptr) return Exhausted("no pinned host memory is left. Free some.");
  return buffer;
}

absl::Status PinnedRing::Stage(const void* from, size_t bytes, Stream& stream,
                               QueueCopy queue_copy) {
  const std::lock_guard lock(mutex_);
  for (size_t offset = 0; offset < bytes; offset += Card::kUploadBufferBytes) {
    const size_t count = std::min(Card::kUploadBufferBytes, bytes - offset);
    TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<void> buffer, TakeBuffer());
    std::memcpy(buffer.get(), static_cast<const char*>(from) + offset, count);
    TESSERA_RETURN_IF_ERROR(queue_copy(offset, buffer.get(), count));
    TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Event> read, stream.Record());
    in_flight_.push_back({std::move(buffer), std::move(read)});
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
