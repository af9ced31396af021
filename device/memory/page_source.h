#pragma once

#include <cstddef>

#include "absl/status/statusor.h"

namespace tessera::internal {

// Physical pages, and the address ranges that they are mapped into, for one logical device.
// Sizes are multiples of PhysicalDevice::page_bytes. Calls never overlap.
class PageSource {
 public:
  virtual ~PageSource() = default;

  virtual absl::StatusOr<char*> ReserveRange(size_t bytes) = 0;
  virtual void FreeRange(char* range, size_t bytes) = 0;
  // Acquire takes pages from the device, all or none, and Release gives them back. Pages that are
  // acquired but not mapped are called spare.
  virtual absl::Status Acquire(size_t bytes) = 0;
  virtual void Release(size_t bytes) = 0;
  // Map backs an address range with spare pages, and Unmap makes them spare again. Their contents
  // need not survive.
  virtual absl::Status Map(char* address, size_t bytes) = 0;
  virtual void Unmap(char* address, size_t bytes) = 0;

  virtual size_t FreeDeviceBytes() = 0;
  // Equal for all sources that draw on one physical device.
  virtual const void* device_id() const = 0;

  // A source that stores contents apart from the addresses, as a PJRT plug-in's does, returns true
  // here, and the pool then calls Discard for each freed block. Unlike the other calls, Discard may
  // run concurrently with any call.
  virtual bool wants_discards() const { return false; }
  virtual void Discard(char* /*address*/, size_t /*bytes*/) {}
};

}  // namespace tessera::internal
