#include "tessera/device/cpu/host_pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

absl::Status SystemRefused(std::string_view call) {
  return Exhausted("The system refused ", call, ": ", std::strerror(errno),
                   ". Free host memory, or raise the process's limits (ulimit -v, -d).");
}

class HostPages final : public PageSource {
 public:
  explicit HostPages(std::shared_ptr<HostMemory> memory) : memory_(std::move(memory)) {}

  absl::StatusOr<char*> ReserveRange(size_t bytes) override {
    void* mapping = mmap(nullptr, bytes + kHugePageBytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return SystemRefused("mmap");
    const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePageBytes;
    char* range = static_cast<char*>(mapping) + lead;
    if (lead > 0) munmap(mapping, lead);
    munmap(range + bytes, kHugePageBytes - lead);
    return range;
  }

  void FreeRange(char* range, size_t bytes) override { munmap(range, bytes); }

  absl::Status Acquire(size_t bytes) override {
    size_t used = memory_->used;
    do {
      if (bytes > memory_->capacity - used) return Exhausted("the device is full");
    } while (!memory_->used.compare_exchange_weak(used, used + bytes));
    return absl::OkStatus();
  }

  void Release(size_t bytes) override { memory_->used -= bytes; }

  absl::Status Map(char* address, size_t bytes) override {
    if (mprotect(address, bytes, PROT_READ | PROT_WRITE) != 0) return SystemRefused("mprotect");
    // If a pool's first mapping is a single page, it gets no huge page, so that a program with only
    // small tensors commits little memory.
    if (memory_->huge_pages && (mapped_before_ || bytes > memory_->page_bytes)) {
      madvise(address, bytes, MADV_HUGEPAGE);
    }
    mapped_before_ = true;
    return absl::OkStatus();
  }

  void Unmap(char* address, size_t bytes) override {
    madvise(address, bytes, MADV_DONTNEED);
    mprotect(address, bytes, PROT_NONE);
  }

  size_t FreeDeviceBytes() override { return memory_->capacity - memory_->used; }
  const void* device_id() const override { return memory_.get(); }

 private:
  const std::shared_ptr<HostMemory> memory_;
  bool mapped_before_ = false;
};

}  // namespace

std::unique_ptr<PageSource> MakeHostPages(std::shared_ptr<HostMemory> memory) {
  return std::make_unique<HostPages>(std::move(memory));
}

}  // namespace tessera::internal
