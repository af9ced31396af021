// The per-process state of one CUDA card. A Card is never destroyed.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "tessera/device/cuda/driver.h"
#include "tessera/device/sm_partition.h"

namespace tessera::internal {

class Queue;

// A context that confines its streams to some of the card's SMs.
struct GreenContext {
  CUgreenCtx handle = nullptr;
  CUcontext context = nullptr;
};

class Card {
 public:
  static constexpr size_t kUploadBufferBytes = size_t{2} << 20;

  // Starts the driver, but makes no context on the card.
  static absl::StatusOr<Card*> Find(const std::string& uuid);

  // Adds the figures that only the driver knows.
  void Describe(PhysicalDevice& device) const;
  absl::StatusOr<int64_t> TotalBytes() const;
  // Whether this card can read and write the memory of `other`, over NVLink or PCIe.
  bool CanReach(const Card& other) const;
  // Retains the card's primary context, once. Call this before using context(), green contexts or
  // pinned memory.
  absl::Status Open();

  int ordinal() const { return device_; }
  size_t page_bytes() const { return page_bytes_; }
  CUmemAllocationProp PageProperties() const;
  CUcontext context() const { return context_; }
  SmPartition& partition() { return *partition_; }

  // Returns the green context for `sms`. Each is created once and kept, because creating one waits
  // for the card's running kernels, and destroying one does not give all its memory back.
  absl::StatusOr<GreenContext> GreenContextOn(const SmSet& sms);
  // Keeps a replaced queue until its work is done.
  void Retire(std::shared_ptr<Queue> queue);
  // Pinned host memory, or null if there is none.
  std::shared_ptr<void> NewFaultBuffer() { return TakePinned(fault_buffers_); }
  std::shared_ptr<void> NewUploadBuffer() { return TakePinned(upload_buffers_); }
  // As CudaInterop::LibraryHandle.
  absl::StatusOr<void*> LibraryHandle(std::string_view library,
                                      absl::FunctionRef<absl::StatusOr<void*>()> create);

 private:
  // Pinned memory is never freed, because freeing it waits for every slice's kernels.
  struct PinnedSlots {
    const size_t bytes;
    const size_t slots_per_slab;
    std::vector<void*> free{};
  };

  explicit Card(CUdevice device);
  void SplitSms();
  absl::Status AddPinned(PinnedSlots& slots);
  std::shared_ptr<void> TakePinned(PinnedSlots& slots);

  const CUdevice device_;
  size_t page_bytes_ = 0;
  int sm_count_ = 0;
  // One split serves every slice, because the groups of separate splits overlap.
  std::vector<CUdevResource> sm_groups_;
  CUdevResource sm_remainder_ = {};
  std::unique_ptr<SmPartition> partition_;

  std::mutex mutex_;
  CUcontext context_ = nullptr;
  std::vector<std::shared_ptr<Queue>> retired_ ABSL_GUARDED_BY(mutex_);
  PinnedSlots fault_buffers_ ABSL_GUARDED_BY(mutex_) = {sizeof(FaultRecord), 4096};
  PinnedSlots upload_buffers_ ABSL_GUARDED_BY(mutex_) = {kUploadBufferBytes, 2};
  // Guards the creation of green contexts and library handles. It is separate from `mutex_` because
  // creating one may wait for a running kernel.
  std::mutex creation_mutex_;
  std::unordered_map<SmSet, GreenContext> green_contexts_ ABSL_GUARDED_BY(creation_mutex_);
  std::map<std::string, void*, std::less<>> library_handles_ ABSL_GUARDED_BY(creation_mutex_);
};

}  // namespace tessera::internal
