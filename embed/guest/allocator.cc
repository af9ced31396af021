#include "tessera/embed/allocator.h"

#include <cstring>
#include <new>

#include "absl/container/flat_hash_map.h"
#include "tessera/base/status.h"
#include "tessera/runtime/runtime.h"
#include "tessera/runtime/shape.h"

namespace tessera {
namespace {

class MemoryResource final : public std::pmr::memory_resource {
 public:
  explicit MemoryResource(Allocator allocator) : allocator_(std::move(allocator)) {}

 private:
  static bool IsOverAligned(size_t alignment) { return alignment > internal::Pool::kAlignment; }

  // For an over-aligned allocation, the block's real address is stored just before the returned
  // pointer.
  void* do_allocate(size_t bytes, size_t alignment) override {
    const size_t padded = std::max<size_t>(bytes, 1) + (IsOverAligned(alignment) ? alignment : 0);
    void* start = padded < bytes ? nullptr : allocator_.Allocate(padded).value_or(nullptr);
    if (start == nullptr) throw std::bad_alloc();
    if (!IsOverAligned(alignment)) return start;
    char* aligned =
        static_cast<char*>(start) + (alignment - reinterpret_cast<uintptr_t>(start) % alignment);
    std::memcpy(aligned - sizeof(start), &start, sizeof(start));
    return aligned;
  }
  void do_deallocate(void* memory, size_t, size_t alignment) override {
    if (IsOverAligned(alignment))
      std::memcpy(&memory, static_cast<char*>(memory) - sizeof(memory), sizeof(memory));
    allocator_.Free(memory).IgnoreError();
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  const Allocator allocator_;
};

}  // namespace

struct Allocator::State {
  internal::DeviceRef device;
  std::mutex mutex;
  absl::flat_hash_map<void*, internal::BufferRef> blocks ABSL_GUARDED_BY(mutex);
};

absl::StatusOr<Allocator> Allocator::Create(Context& context, std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(internal::DeviceRef found, internal::FindDevice(context, device));
  TESSERA_RETURN_IF_ERROR(internal::At("Cannot make an Allocator", found->CheckHasPointers()));
  return Allocator(std::make_shared<State>(std::move(found)));
}

absl::StatusOr<void*> Allocator::Allocate(size_t bytes) const {
  internal::Device& device = *state_->device;
  if (!device.accepts_ops())
    return internal::At("Cannot allocate on " + device.title(), device.Refusal());
  if (bytes == 0) return nullptr;
  absl::Status status;
  internal::BufferRef block =
      device.Allocate(std::min<size_t>(bytes, Shape::kMaxElements), "a guest", status);
  if (!block) return status;
  void* address = block.address();
  {
    const std::lock_guard lock(state_->mutex);
    state_->blocks[address] = std::move(block);
  }
  // Queued work may still be using the block, and host accesses are not ordered with the stream.
  if (device.properties().memory.is_host()) TESSERA_RETURN_IF_ERROR(device.stream().Synchronize());
  return address;
}

absl::StatusOr<void*> Allocator::Allocate(size_t bytes, void* cuda_stream) const {
  TESSERA_ASSIGN_OR_RETURN(void* const memory, Allocate(bytes));
  const absl::Status status = state_->device->MakeGuestWait(cuda_stream);
  if (status.ok()) return memory;
  Free(memory).IgnoreError();
  return status;
}

absl::Status Allocator::Free(void* memory) const {
  if (memory == nullptr) return absl::OkStatus();
  if (state_->device->forked()) return internal::ForkedError();
  std::unique_lock lock(state_->mutex);
  const auto entry = state_->blocks.extract(memory);
  lock.unlock();
  if (!entry) {
    return internal::Invalid("That memory is not from this allocator of ", state_->device->title(),
                             ", or was freed already. Free each block once, where it came from.");
  }
  return absl::OkStatus();
}

absl::Status Allocator::Free(void* memory, void* cuda_stream) const {
  internal::Device& device = *state_->device;
  if (device.forked()) return internal::ForkedError();
  internal::CudaInterop* cuda = device.backend().cuda_interop();
  if (cuda == nullptr || memory == nullptr) return Free(memory);
  // Only the reuse of this block waits for the guest's work. The slice's own stream does not wait.
  TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<internal::Event> used, cuda->RecordOnGuest(cuda_stream));
  if (const std::lock_guard lock(state_->mutex); used && state_->blocks.contains(memory)) {
    device.pool().Guard(state_->blocks[memory], std::move(used));
  }
  return Free(memory);
}

absl::StatusOr<std::unique_ptr<std::pmr::memory_resource>> Allocator::AsMemoryResource() const {
  if (state_->device->properties().memory.is_host()) return std::make_unique<MemoryResource>(*this);
  return internal::Invalid("The host cannot address the memory of ", state_->device->title(),
                           ". Use Allocate, or a CPU's allocator.");
}

}  // namespace tessera
