// The memory behind tensors.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace tessera::internal {

class Pool;

// Memory that several tensors may share. It is either a pool's Block or an ExternalBuffer.
struct Buffer {
  // Null if the owner gives no pointer, in which case only its own back end can use the buffer.
  char* address = nullptr;
  Pool* pool = nullptr;  // Null for an ExternalBuffer.
  std::atomic<int32_t> references = 0;
};

// Memory that is not a pool's, such as an app's own array. The destructor returns the memory to its
// owner. The memory counts against no slice, and tessera never writes to it.
class ExternalBuffer : public Buffer {
 public:
  explicit ExternalBuffer(void* memory) { address = static_cast<char*>(memory); }
  virtual ~ExternalBuffer() = default;
};

// A counted reference to a buffer. Its holder must keep the buffer's device alive.
class BufferRef {
 public:
  BufferRef() = default;
  // For a buffer that has no references yet.
  explicit BufferRef(Buffer* buffer) : buffer_(buffer) {
    buffer->references.store(1, std::memory_order_relaxed);
  }
  BufferRef(const BufferRef& other) : buffer_(other.buffer_) {
    if (buffer_ != nullptr) buffer_->references.fetch_add(1, std::memory_order_relaxed);
  }
  BufferRef(BufferRef&& other) noexcept : buffer_(std::exchange(other.buffer_, nullptr)) {}
  BufferRef& operator=(BufferRef other) noexcept {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  ~BufferRef() {
    if (buffer_ != nullptr) Release(buffer_);
  }

  explicit operator bool() const { return buffer_ != nullptr; }
  Buffer* get() const { return buffer_; }
  Buffer* operator->() const { return buffer_; }
  char* address() const { return buffer_ == nullptr ? nullptr : buffer_->address; }

 private:
  static void Release(Buffer* buffer);

  Buffer* buffer_ = nullptr;
};

}  // namespace tessera::internal
