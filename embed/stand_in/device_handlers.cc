// Handlers that report the slice's memory and SMs as if they were the whole card's.
#include <algorithm>

#include "tessera/embed/stand_in/charge.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/pools.h"
#include "tessera/embed/stand_in/run.h"
#include "tessera/embed/stand_in/slices.h"
#include "tessera/embed/stand_in/streams.h"

namespace tessera::stand_in {
namespace {

// Returns 0 if the thread may use all SMs. Unlike FindPlacement, this creates no green context.
int SmCountOn(CUdevice device) {
  const GuestSlice* scope = ScopeSlice();
  if (scope != nullptr && scope->device == device && scope->green != nullptr)
    return scope->sm_count;
  const Run* run = Run::Joined();
  return run == nullptr ? 0 : run->sm_count();
}

CUresult GetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  TESSERA_CU_TRY(TESSERA_REAL(cuDeviceGetAttribute)(value, attribute, device));
  if (attribute != CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return CUDA_SUCCESS;
  if (const int sm_count = SmCountOn(device); sm_count > 0) *value = sm_count;
  return CUDA_SUCCESS;
}

CUresult GetTotalMemory(size_t* bytes, CUdevice device) {
  TESSERA_CU_TRY(TESSERA_REAL(cuDeviceTotalMem_v2)(bytes, device));
  if (const ChargedAccounts accounts = ChargedAccounts::On(device))
    *bytes = accounts.GetUsage().limit;
  return CUDA_SUCCESS;
}

CUresult GetMemoryInfo(size_t* free, size_t* total) {
  size_t free_on_card = 0;
  size_t card_bytes = 0;
  TESSERA_CU_TRY(TESSERA_REAL(cuMemGetInfo_v2)(&free_on_card, &card_bytes));
  GuestAccount::Usage usage = {card_bytes, free_on_card};
  if (const ChargedAccounts accounts = ChargedAccounts::OnCurrentDevice()) {
    RefundReleasedPoolMemory();
    usage = accounts.GetUsage();
    // A scope's slice holds its reserve itself, so the card does not show that as free.
    if (accounts.scope == nullptr) usage.free = std::min(usage.free, free_on_card);
  }
  if (free != nullptr) *free = usage.free;
  if (total != nullptr) *total = usage.limit;
  return CUDA_SUCCESS;
}

// Green contexts that the program splits off this resource stay within the slice.
CUresult GetDeviceResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  std::optional<Placement> placement;
  TESSERA_CU_TRY(FindPlacement(placement));
  if (!placement || placement->green == nullptr || placement->device != device) {
    return TESSERA_REAL(cuDeviceGetDevResource)(device, resource, type);
  }
  return TESSERA_REAL(cuGreenCtxGetDevResource)(placement->green, resource, type);
}

CUresult GetContextResource(CUcontext handle, CUdevResource* resource, CUdevResourceType type) {
  TESSERA_CU_TRY(TESSERA_REAL(cuCtxGetDevResource)(handle, resource, type));
  const PushedContext pushed(handle);
  const Context* context = Streams::Get().CurrentContext();
  if (context == nullptr || context->green != nullptr || context->is_separate) return CUDA_SUCCESS;
  return GetDeviceResource(context->device, resource, type);
}

// The driver suggests a grid that fills the card. A cooperative launch must fit the slice, so the
// grid is scaled down to the slice's SMs.
template <EntryPoint kEntry, typename... Rest>
CUresult SuggestGrid(int* blocks, Rest... rest) {
  TESSERA_CU_TRY(Real<CUresult (*)(int*, Rest...)>(kEntry)(blocks, rest...));
  const Context* context = Streams::Get().CurrentContext();
  const int own = context == nullptr || context->green != nullptr ? 0 : SmCountOn(context->device);
  if (own == 0) return CUDA_SUCCESS;
  int all = 0;
  TESSERA_CU_TRY(TESSERA_REAL(cuDeviceGetAttribute)(&all, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                                    context->device));
  *blocks = *blocks / all * own;
  return CUDA_SUCCESS;
}

}  // namespace

void AddDeviceHandlers(HandlerTable& table) {
  TESSERA_HANDLE(table, kReports, cuDeviceGetAttribute, GetAttribute);
  TESSERA_HANDLE(table, kReports, cuDeviceTotalMem_v2, GetTotalMemory);
  TESSERA_HANDLE(table, kReports, cuMemGetInfo_v2, GetMemoryInfo);
  TESSERA_HANDLE(table, kReports, cuDeviceGetDevResource, GetDeviceResource);
  TESSERA_HANDLE(table, kReports, cuCtxGetDevResource, GetContextResource);
  TESSERA_HANDLE_AS(table, kReports, cuOccupancyMaxPotentialBlockSize, SuggestGrid);
  TESSERA_HANDLE_AS(table, kReports, cuOccupancyMaxPotentialBlockSizeWithFlags, SuggestGrid);
}

}  // namespace tessera::stand_in
