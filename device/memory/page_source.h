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
  // Takes spare pages from the device, all or none, and gives them back.
  virtual absl::Status Acquire(size_t bytes) = 0;
  virtual void Release(size_t bytes) = 0;
  // Puts spare pages behind addresses, and makes them spare again. Contents need not survive.
  virtual absl::Status Map(char* address, size_t bytes) = 0;
  virtual void Unmap(char* address, size_t bytes) = 0;

  virtual size_t FreeDeviceBytes() = 0;
  // Equal for all sources that draw on one physical device.
  virtual const void* device_id() const = 0;

  // For a source that keeps contents apart from the addresses: it is told of each block that is
  // freed. These calls may overlap with any other.
  virtual bool wants_discards() const { return false; }
  virtual void Discard(char* /*address*/, size_t /*bytes*/) {}
};

}  // namespace tessera::internal
