#pragma once

#include <atomic>
#include <memory>

#include "tessera/device/memory/page_source.h"

namespace tessera::internal {

// The capacity and usage of a physical device whose memory is host memory.
struct HostMemory {
  const size_t capacity;
  const size_t page_bytes;
  // Huge pages speed up large tensors, but the first touch of each commits 2 MiB.
  const bool huge_pages = false;
  std::atomic<size_t> used = 0;
};

// Pages from mmap. The system commits them only when they are touched.
std::unique_ptr<PageSource> MakeHostPages(std::shared_ptr<HostMemory> memory);

}  // namespace tessera::internal
