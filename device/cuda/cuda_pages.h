#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "tessera/device/cuda/card.h"
#include "tessera/device/memory/page_source.h"

namespace tessera::internal {

// Pages from CUDA's virtual memory calls, which, unlike cudaFree, never wait for running kernels.
// Each page is an allocation of its own, because part of a mapping cannot be unmapped.
class CudaPages final : public PageSource {
 public:
  explicit CudaPages(Card& card) : card_(card), page_(card.page_bytes()) {}

  absl::StatusOr<char*> ReserveRange(size_t bytes) override;
  void FreeRange(char* range, size_t bytes) override;
  absl::Status Acquire(size_t bytes) override;
  void Release(size_t bytes) override;
  absl::Status Map(char* address, size_t bytes) override;
  void Unmap(char* address, size_t bytes) override;
  size_t FreeDeviceBytes() override;
  const void* device_id() const override { return &card_; }

  // Lets `peer` reach these pages, and those mapped later, so that copies between the two cards go
  // directly. Where the hardware or the driver refuses, the driver copies through the host.
  void OpenTo(const Card& peer);

 private:
  absl::Status Allow(const Card& user, const char* address, size_t bytes) const;
  void UnmapLocked(char* address, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Card& card_;
  const size_t page_;
  std::vector<CUmemGenericAllocationHandle> spare_;  // Guarded by the pool's lock.
  std::mutex mutex_;
  std::unordered_map<char*, CUmemGenericAllocationHandle> mapped_ ABSL_GUARDED_BY(mutex_);
  // The cards that OpenTo has been asked for, and whether each can reach this one.
  std::unordered_map<const Card*, bool> peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal
