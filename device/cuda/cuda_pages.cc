#include "tessera/device/cuda/cuda_pages.h"

#include <unordered_map>
#include <vector>

namespace tessera::internal {
namespace {

// Each page is an allocation of its own, because part of a mapping cannot be unmapped.
class CudaPages final : public PageSource {
 public:
  explicit CudaPages(Card& card) : card_(card), page_(card.page_bytes()) {}

  absl::StatusOr<char*> ReserveRange(size_t bytes) override {
    const CurrentContext current(card_.context());
    CUdeviceptr range = 0;
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuMemAddressReserve, &range, bytes, page_, 0, 0));
    return reinterpret_cast<char*>(range);
  }

  void FreeRange(char* range, size_t bytes) override {
    const CurrentContext current(card_.context());
    Cu().cuMemAddressFree(DevicePointer(range), bytes);
  }

  absl::Status Acquire(size_t bytes) override {
    // Filling the card page by page, only to fail, would starve its other users meanwhile.
    if (bytes > 16 * page_ && bytes > FreeDeviceBytes()) return Exhausted("the card is full");
    const CurrentContext current(card_.context());
    const CUmemAllocationProp properties = card_.PageProperties();
    for (size_t done = 0; done < bytes; done += page_) {
      CUmemGenericAllocationHandle page = 0;
      if (absl::Status status = TESSERA_CU(cuMemCreate, &page, page_, &properties, 0);
          !status.ok()) {
        Release(done);
        return status;
      }
      spare_.push_back(page);
    }
    return absl::OkStatus();
  }

  void Release(size_t bytes) override {
    const CurrentContext current(card_.context());
    for (size_t done = 0; done < bytes; done += page_) {
      Cu().cuMemRelease(spare_.back());
      spare_.pop_back();
    }
  }

  absl::Status Map(char* address, size_t bytes) override {
    const CurrentContext current(card_.context());
    absl::Status status;
    size_t done = 0;
    for (; done < bytes; done += page_) {
      status = TESSERA_CU(cuMemMap, DevicePointer(address + done), page_, 0, spare_.back(), 0);
      if (!status.ok()) break;
      mapped_[address + done] = spare_.back();
      spare_.pop_back();
    }
    const CUmemAccessDesc access = {card_.PageProperties().location,
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (status.ok()) status = TESSERA_CU(cuMemSetAccess, DevicePointer(address), bytes, &access, 1);
    if (!status.ok() && done > 0) Unmap(address, done);
    return status;
  }

  void Unmap(char* address, size_t bytes) override {
    const CurrentContext current(card_.context());
    Cu().cuMemUnmap(DevicePointer(address), bytes);
    for (size_t done = 0; done < bytes; done += page_) {
      spare_.push_back(mapped_.extract(address + done).mapped());
    }
  }

  size_t FreeDeviceBytes() override {
    const CurrentContext current(card_.context());
    size_t free = 0;
    size_t total = 0;
    Cu().cuMemGetInfo(&free, &total);
    return free;
  }

  const void* device_id() const override { return &card_; }

 private:
  Card& card_;
  const size_t page_;
  std::vector<CUmemGenericAllocationHandle> spare_;
  std::unordered_map<char*, CUmemGenericAllocationHandle> mapped_;
};

}  // namespace

std::unique_ptr<PageSource> MakeCudaPages(Card& card) { return std::make_unique<CudaPages>(card); }

}  // namespace tessera::internal
