#pragma once

#include <memory>
#include <memory_resource>
#include <string_view>

#include "absl/status/statusor.h"

#pragma GCC visibility push(default)
namespace tessera {

class Context;

// Allocates a slice's memory for code outside tessera. The memory counts against the slice's limit,
// and is aligned to 256 bytes. Every method is thread-safe. Copies refer to the same allocator, and
// destroying the last copy frees all blocks that are still allocated.
class Allocator {
 public:
  static absl::StatusOr<Allocator> Create(Context& context, std::string_view device);

  // Allocate and free memory for work on the slice's own stream. The memory may be freed as soon as
  // that work has been queued. On a CPU or an emulated GPU, the memory is for the calling thread,
  // so Allocate first waits for the device's queued work. Free fails for a block that is not from
  // this allocator, or that has been freed already.
  absl::StatusOr<void*> Allocate(size_t bytes) const;
  absl::Status Free(void* memory) const;
  // The same, for work on another CUDA stream. Null is the default stream.
  absl::StatusOr<void*> Allocate(size_t bytes, void* cuda_stream) const;
  absl::Status Free(void* memory, void* cuda_stream) const;

  // The resource holds a copy of this allocator, and throws std::bad_alloc when the slice is full.
  // Fails for a real GPU, whose memory the host cannot address.
  absl::StatusOr<std::unique_ptr<std::pmr::memory_resource>> AsMemoryResource() const;

  bool operator==(const Allocator&) const = default;

 private:
  struct State;
  explicit Allocator(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace tessera
#pragma GCC visibility pop
