// The table of allocations, and the handlers for plain, pitched and managed memory and for arrays.
#include "tessera/embed/stand_in/allocations.h"

#include <algorithm>
#include <unordered_map>

#include "tessera/embed/stand_in/charge.h"
#include "tessera/embed/stand_in/graphs.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/per_process.h"

namespace tessera::stand_in {
namespace {

struct Allocations {
  std::mutex mutex;
  std::unordered_map<uint64_t, Allocation> by_key;
};

// Charges before allocating, so that two threads cannot both take the last of the budget.
template <typename Handle>
CUresult Charged(Handle* handle, size_t bytes, const std::function<CUresult()>& allocate) {
  const ChargedAccounts accounts = ChargedAccounts::OnCurrentDevice();
  if (!accounts) return allocate();
  std::shared_ptr<Charge> charge = Charge::Make(accounts, RoundLikeDriver(bytes));
  if (charge == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  TESSERA_CU_TRY(allocate());
  AddAllocation(KeyOf(*handle), std::move(charge), Streams::Get().CurrentContext());
  return CUDA_SUCCESS;
}

CUresult Allocate(CUdeviceptr* address, size_t bytes) {
  return Charged(address, bytes, [&] { return TESSERA_REAL(cuMemAlloc_v2)(address, bytes); });
}

CUresult AllocateManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  return Charged(address, bytes,
                 [&] { return TESSERA_REAL(cuMemAllocManaged)(address, bytes, flags); });
}

CUresult AllocatePitched(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned element_bytes) {
  // The driver aligns each row as a texture must be.
  constexpr size_t kRowAlignment = 512;
  const size_t rows_of_alignment = width / kRowAlignment + (width % kRowAlignment != 0 ? 1 : 0);
  size_t bytes = 0;
  if (__builtin_mul_overflow(rows_of_alignment, height, &bytes) ||
      __builtin_mul_overflow(bytes, kRowAlignment, &bytes)) {
    bytes = SIZE_MAX;
  }
  return Charged(address, bytes, [&] {
    return TESSERA_REAL(cuMemAllocPitch_v2)(address, pitch, width, height, element_bytes);
  });
}

// An array's layout is opaque, so its size is measured on a temporary array that has no memory.
template <typename Array, typename... Levels>
CUresult CreateArray(Array* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                     CUresult (*create)(Array*, const CUDA_ARRAY3D_DESCRIPTOR*, Levels...),
                     CUresult (*measure)(CUDA_ARRAY_MEMORY_REQUIREMENTS*, Array, CUdevice),
                     CUresult (*destroy)(Array), Levels... levels) {
  constexpr unsigned kWithoutMemory = CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING;
  const Context* context = Streams::Get().CurrentContext();
  if (shape == nullptr || (shape->Flags & kWithoutMemory) != 0 || context == nullptr ||
      !ChargedAccounts::On(context->device)) {
    return create(array, shape, levels...);
  }
  CUDA_ARRAY3D_DESCRIPTOR deferred = *shape;
  deferred.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
  Array empty = nullptr;
  TESSERA_CU_TRY(create(&empty, &deferred, levels...));
  CUDA_ARRAY_MEMORY_REQUIREMENTS needs = {};
  const CUresult measured = measure(&needs, empty, context->device);
  destroy(empty);
  TESSERA_CU_TRY(measured);
  return Charged(array, needs.size, [&] { return create(array, shape, levels...); });
}

CUresult CreateArray3D(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return CreateArray(array, shape, TESSERA_REAL(cuArray3DCreate_v2),
                     TESSERA_REAL(cuArrayGetMemoryRequirements), TESSERA_REAL(cuArrayDestroy));
}

CUresult CreateArray2D(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* flat) {
  if (flat == nullptr || !IsInSlice()) return TESSERA_REAL(cuArrayCreate_v2)(array, flat);
  const CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width,  flat->Height,      0,
                                         flat->Format, flat->NumChannels, 0};
  return CreateArray3D(array, &shape);
}

CUresult CreateMipmappedArray(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                              unsigned levels) {
  return CreateArray(array, shape, TESSERA_REAL(cuMipmappedArrayCreate),
                     TESSERA_REAL(cuMipmappedArrayGetMemoryRequirements),
                     TESSERA_REAL(cuMipmappedArrayDestroy), levels);
}

// The driver waits for the device's work before it frees, but not for graphs on green contexts.
template <EntryPoint kEntry, typename Handle>
CUresult Free(Handle handle) {
  if (KeyOf(handle) != 0) WaitForRedirectedGraphs();
  return FreeAllocation(KeyOf(handle), [&] { return Real<CUresult (*)(Handle)>(kEntry)(handle); });
}

template <EntryPoint kEntry, typename Handle>
CUresult FreeUncharged(Handle handle) {
  if (handle != nullptr) WaitForRedirectedGraphs();
  return Real<CUresult (*)(Handle)>(kEntry)(handle);
}

}  // namespace

void AddAllocation(uint64_t key, std::shared_ptr<void> charge, const Context* context) {
  Allocations& allocations = PerProcess<Allocations>();
  const std::lock_guard lock(allocations.mutex);
  Allocation& allocation = allocations.by_key[key];
  allocation.context = context;
  if (std::ranges::count(allocation.charges, charge) == 0)
    allocation.charges.push_back(std::move(charge));
}

Allocation TakeAllocation(uint64_t key) {
  Allocations& allocations = PerProcess<Allocations>();
  const std::lock_guard lock(allocations.mutex);
  auto entry = allocations.by_key.extract(key);
  return entry ? std::move(entry.mapped()) : Allocation();
}

CUresult FreeAllocation(uint64_t key, const std::function<CUresult()>& free) {
  // Remove the entry first, because another thread may get the same address right after the free.
  const Allocation allocation = TakeAllocation(key);
  const CUresult result = free();
  if (result == CUDA_SUCCESS) return result;
  for (const std::shared_ptr<void>& charge : allocation.charges) {
    AddAllocation(key, charge, allocation.context);
  }
  return result;
}

void RefundAllocationsOf(const Context& context) {
  std::vector<Allocation> refunded_after_the_lock;
  Allocations& allocations = PerProcess<Allocations>();
  const std::lock_guard lock(allocations.mutex);
  for (auto& [key, allocation] : allocations.by_key) {
    if (allocation.context == &context) refunded_after_the_lock.push_back(std::move(allocation));
  }
  std::erase_if(allocations.by_key,
                [&](const auto& entry) { return entry.second.context == &context; });
}

void AddAllocationHandlers(HandlerTable& table) {
  TESSERA_HANDLE(table, kCharges, cuMemAlloc_v2, Allocate);
  TESSERA_HANDLE(table, kCharges, cuMemAllocManaged, AllocateManaged);
  TESSERA_HANDLE(table, kCharges, cuMemAllocPitch_v2, AllocatePitched);
  TESSERA_HANDLE(table, kCharges, cuArrayCreate_v2, CreateArray2D);
  TESSERA_HANDLE(table, kCharges, cuArray3DCreate_v2, CreateArray3D);
  TESSERA_HANDLE(table, kCharges, cuMipmappedArrayCreate, CreateMipmappedArray);
  TESSERA_HANDLE_AS(table, kCharges, cuMemFree_v2, Free);
  TESSERA_HANDLE_AS(table, kCharges, cuArrayDestroy, Free);
  TESSERA_HANDLE_AS(table, kCharges, cuMipmappedArrayDestroy, Free);
  TESSERA_HANDLE_AS(table, kTracks, cuMemFreeHost, FreeUncharged);
  TESSERA_HANDLE_AS(table, kTracks, cuMemHostUnregister, FreeUncharged);
  TESSERA_HANDLE_AS(table, kTracks, cuModuleUnload, FreeUncharged);
  TESSERA_HANDLE_AS(table, kTracks, cuLibraryUnload, FreeUncharged);
}

}  // namespace tessera::stand_in
