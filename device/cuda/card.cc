#include "tessera/device/cuda/card.h"

#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "tessera/device/cuda/queue.h"

namespace tessera::internal {
namespace {

int Attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  Cu().cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

// CUDA and NVML number cards differently, so the UUID is the only safe link between them.
absl::StatusOr<CUdevice> DeviceWithUuid(const std::string& uuid) {
  const std::string wanted = absl::StrReplaceAll(uuid, {{"GPU-", ""}, {"MIG-", ""}, {"-", ""}});
  int count = 0;
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuDeviceGetCount, &count));
  for (int i = 0; i < count; ++i) {
    CUdevice device = 0;
    CUuuid id;
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuDeviceGet, &device, i));
    TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuDeviceGetUuid_v2, &id, device));
    if (absl::BytesToHexString({id.bytes, sizeof(id.bytes)}) == wanted) return device;
  }
  return Refused("CUDA does not see the card ", uuid, ". Set CUDA_DEVICE_ORDER=PCI_BUS_ID or put ",
                 "UUIDs in CUDA_VISIBLE_DEVICES, and do not change that after CUDA has started.");
}

}  // namespace

absl::StatusOr<Card*> Card::Find(const std::string& uuid) {
  TESSERA_RETURN_IF_ERROR(StartDriver());
  struct Cards {
    std::mutex mutex;
    std::map<std::string, Card*> by_uuid;
  };
  static auto* const cards = new Cards;
  const std::lock_guard lock(cards->mutex);
  Card*& card = cards->by_uuid[uuid];
  if (card == nullptr) {
    TESSERA_ASSIGN_OR_RETURN(const CUdevice device, DeviceWithUuid(uuid));
    card = new Card(device);
  }
  return card;
}

Card::Card(CUdevice device)
    : device_(device), sm_count_(Attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) {
  const CUmemAllocationProp properties = PageProperties();
  Cu().cuMemGetAllocationGranularity(&page_bytes_, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  SplitSms();
  PhysicalDevice figures;
  Describe(figures);
  partition_ = std::make_unique<SmPartition>(sm_count_, figures.sm_granularity, figures.sm_groups);
}

void Card::SplitSms() {
  CUdevResource all;
  if (Cu().cuGreenCtxStreamCreate.function == nullptr ||
      Cu().cuDeviceGetDevResource(device_, &all, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS) {
    return;
  }
  // Asking for groups of one SM gives the smallest groups that the card allows.
  auto count = static_cast<unsigned>(std::min<size_t>(sm_count_, SmSet().size() - 1));
  sm_groups_.resize(count);
  const CUresult result =
      Cu().cuDevSmResourceSplitByCount(sm_groups_.data(), &count, &all, &sm_remainder_, 0, 1);
  sm_groups_.resize(result == CUDA_SUCCESS ? count : 0);
}

void Card::Describe(PhysicalDevice& device) const {
  if (page_bytes_ > 0) device.page_bytes = static_cast<int64_t>(page_bytes_);
  device.sm_count = sm_count_;
  device.sm_groups = static_cast<int>(sm_groups_.size());
  device.sm_granularity = sm_groups_.empty() ? 0 : static_cast<int>(sm_groups_[0].sm.smCount);
}

absl::StatusOr<int64_t> Card::TotalBytes() const {
  size_t bytes = 0;
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuDeviceTotalMem, &bytes, device_));
  if (bytes == 0)
    return absl::UnavailableError("CUDA gives 0 bytes. Check the card with nvidia-smi.");
  return static_cast<int64_t>(bytes);
}

bool Card::CanReach(const Card& other) const {
  int can = 0;
  return Cu().cuDeviceCanAccessPeer(&can, device_, other.device_) == CUDA_SUCCESS && can != 0;
}

CUmemAllocationProp Card::PageProperties() const {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device_;
  return properties;
}

absl::Status Card::Open() {
  const std::lock_guard lock(mutex_);
  if (context_ != nullptr) return absl::OkStatus();
  if (Attribute(device_, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) < 8 || page_bytes_ == 0) {
    return absl::UnimplementedError(
        "tessera needs a card of compute capability 8.0 or later with CUDA virtual memory. Hide "
        "this one, with visible: false or CUDA_VISIBLE_DEVICES.");
  }
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuDevicePrimaryCtxRetain, &context_, device_));
  GuardAgainstNewExitHandlers();
  return AddPinned(fault_buffers_);
}

absl::StatusOr<GreenContext> Card::GreenContextOn(const SmSet& sms) {
  const std::lock_guard lock(creation_mutex_);
  if (const auto known = green_contexts_.find(sms); known != green_contexts_.end())
    return known->second;
  std::vector<CUdevResource> parts;
  for (size_t i = 0; i <= sm_groups_.size(); ++i) {
    if (sms[i]) parts.push_back(i < sm_groups_.size() ? sm_groups_[i] : sm_remainder_);
  }
  CUdevResourceDesc description = nullptr;
  TESSERA_RETURN_IF_ERROR(
      TESSERA_CU(cuDevResourceGenerateDesc, &description, parts.data(), parts.size()));
  GreenContext green;
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuGreenCtxCreate, &green.handle, description, device_,
                                     CU_GREEN_CTX_DEFAULT_STREAM));
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuCtxFromGreenCtx, &green.context, green.handle));
  green_contexts_[sms] = green;
  return green;
}

absl::StatusOr<void*> Card::LibraryHandle(std::string_view library,
                                          absl::FunctionRef<absl::StatusOr<void*>()> create) {
  const std::lock_guard lock(creation_mutex_);
  if (const auto known = library_handles_.find(library); known != library_handles_.end()) {
    return known->second;
  }
  TESSERA_ASSIGN_OR_RETURN(void* const handle, create());
  library_handles_.emplace(library, handle);
  return handle;
}

void Card::Retire(std::shared_ptr<Queue> queue) {
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(queue));
  std::erase_if(retired_, [](const auto& old) { return old->IsIdle(); });
}

absl::Status Card::AddPinned(PinnedSlots& slots) {
  const CurrentContext current(context_);
  void* slab = nullptr;
  TESSERA_RETURN_IF_ERROR(TESSERA_CU(cuMemHostAlloc, &slab, slots.bytes * slots.slots_per_slab,
                                     CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  for (size_t i = 0; i < slots.slots_per_slab; ++i) {
    slots.free.push_back(static_cast<char*>(slab) + i * slots.bytes);
  }
  return absl::OkStatus();
}

std::shared_ptr<void> Card::TakePinned(PinnedSlots& slots) {
  const std::lock_guard lock(mutex_);
  if (slots.free.empty() && !AddPinned(slots).ok()) return nullptr;
  void* slot = slots.free.back();
  slots.free.pop_back();
  return {slot, [this, &slots](void* used) {
            const std::lock_guard relock(mutex_);
            slots.free.push_back(used);
          }};
}

}  // namespace tessera::internal
