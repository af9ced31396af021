// Memory from cuMemCreate. It lasts until its handles are released and its mappings are gone, in
// any order, so each of those keeps the charge alive.
#include <map>
#include <span>

#include "tessera/embed/stand_in/allocations.h"
#include "tessera/embed/stand_in/charge.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/routing.h"

namespace tessera::stand_in {
namespace {

using Handle = CUmemGenericAllocationHandle;

struct VirtualMemory {
  std::mutex mutex;
  std::multimap<Handle, std::shared_ptr<Charge>> references;
  std::map<CUdeviceptr, std::shared_ptr<Charge>> mappings;
};

std::shared_ptr<Charge> ChargeOf(Handle handle) {
  VirtualMemory& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  const auto found = memory.references.find(handle);
  return found == memory.references.end() ? nullptr : found->second;
}

void AddReference(Handle handle, std::shared_ptr<Charge> charge) {
  VirtualMemory& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  memory.references.emplace(handle, std::move(charge));
}

CUresult Create(Handle* handle, size_t bytes, const CUmemAllocationProp* properties,
                unsigned long long flags) {
  const bool is_on_card =
      properties != nullptr && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  const ChargedAccounts accounts =
      is_on_card ? ChargedAccounts::On(properties->location.id) : ChargedAccounts();
  if (!accounts) return TESSERA_REAL(cuMemCreate)(handle, bytes, properties, flags);
  std::shared_ptr<Charge> charge = Charge::Make(accounts, RoundLikeDriver(bytes));
  if (charge == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  TESSERA_CU_TRY(TESSERA_REAL(cuMemCreate)(handle, bytes, properties, flags));
  AddReference(*handle, std::move(charge));
  return CUDA_SUCCESS;
}

CUresult Release(Handle handle) {
  VirtualMemory& memory = PerProcess<VirtualMemory>();
  std::unique_lock lock(memory.mutex);
  auto reference = memory.references.extract(handle);
  lock.unlock();
  const CUresult result = TESSERA_REAL(cuMemRelease)(handle);
  if (result != CUDA_SUCCESS && reference) AddReference(handle, reference.mapped());
  return result;
}

CUresult Map(CUdeviceptr address, size_t bytes, size_t offset, Handle handle,
             unsigned long long flags) {
  TESSERA_CU_TRY(TESSERA_REAL(cuMemMap)(address, bytes, offset, handle, flags));
  const std::shared_ptr<Charge> charge = ChargeOf(handle);
  VirtualMemory& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  // Uncharged mappings are recorded too, so that Retain does not attribute their addresses to the
  // preceding mapping.
  if (IsInSlice() || !memory.mappings.empty()) memory.mappings.emplace(address, charge);
  return CUDA_SUCCESS;
}

CUresult Unmap(CUdeviceptr address, size_t bytes) {
  TESSERA_CU_TRY(TESSERA_REAL(cuMemUnmap)(address, bytes));
  std::vector<std::shared_ptr<Charge>> refunded_after_the_lock;
  VirtualMemory& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  auto mapping = memory.mappings.lower_bound(address);
  while (mapping != memory.mappings.end() && mapping->first - address < bytes) {
    refunded_after_the_lock.push_back(std::move(mapping->second));
    mapping = memory.mappings.erase(mapping);
  }
  return CUDA_SUCCESS;
}

CUresult Retain(Handle* handle, void* address) {
  TESSERA_CU_TRY(TESSERA_REAL(cuMemRetainAllocationHandle)(handle, address));
  VirtualMemory& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  const auto after = memory.mappings.upper_bound(KeyOf(address));
  if (after != memory.mappings.begin())
    memory.references.emplace(*handle, std::prev(after)->second);
  return CUDA_SUCCESS;
}

// What has once been mapped into an array stays charged until the array is destroyed.
template <EntryPoint kEntry>
CUresult MapIntoArrays(CUarrayMapInfo* list, unsigned count, CUstream stream) {
  const Route route(stream, IsPerThread(kEntry), Use::kQueue);
  TESSERA_CU_TRY(route.result());
  TESSERA_CU_TRY(Real<decltype(&::cuMemMapArrayAsync)>(kEntry)(list, count, route.stream()));
  for (const CUarrayMapInfo& info : std::span(list, count)) {
    if (info.memOperationType != CU_MEM_OPERATION_TYPE_MAP) continue;
    std::shared_ptr<Charge> charge = ChargeOf(info.memHandle.memHandle);
    if (charge == nullptr) continue;
    const bool is_plain = info.resourceType == CU_RESOURCE_TYPE_ARRAY;
    AddAllocation(is_plain ? KeyOf(info.resource.array) : KeyOf(info.resource.mipmap),
                  std::move(charge), Streams::Get().CurrentContext());
  }
  return CUDA_SUCCESS;
}

}  // namespace

void AddVirtualMemoryHandlers(HandlerTable& table) {
  TESSERA_HANDLE(table, kCharges, cuMemCreate, Create);
  TESSERA_HANDLE(table, kCharges, cuMemRelease, Release);
  TESSERA_HANDLE(table, kCharges, cuMemMap, Map);
  TESSERA_HANDLE(table, kCharges, cuMemUnmap, Unmap);
  TESSERA_HANDLE(table, kCharges, cuMemRetainAllocationHandle, Retain);
  TESSERA_HANDLE_WITH_PTSZ(table, kCharges, cuMemMapArrayAsync, MapIntoArrays);
}

}  // namespace tessera::stand_in
