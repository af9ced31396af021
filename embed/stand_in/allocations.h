// The live allocations that have been charged, by their addresses or handles.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tessera/embed/stand_in/streams.h"

namespace tessera::stand_in {

struct Allocation {
  // Releasing these refunds the allocation.
  std::vector<std::shared_ptr<void>> charges{};
  const Context* context = nullptr;  // Null if the allocation belongs to no context.
};

// Device addresses and the handles of arrays, which are host addresses, never coincide.
inline uint64_t KeyOf(CUdeviceptr address) { return address; }
inline uint64_t KeyOf(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

void AddAllocation(uint64_t key, std::shared_ptr<void> charge, const Context* context);
// Empty for an unknown key.
Allocation TakeAllocation(uint64_t key);
// Calls `free`, and refunds the allocation if that succeeds.
CUresult FreeAllocation(uint64_t key, const std::function<CUresult()>& free);
void RefundAllocationsOf(const Context& context);

}  // namespace tessera::stand_in
