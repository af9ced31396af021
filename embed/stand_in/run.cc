#include "tessera/embed/stand_in/run.h"

#include <cstdio>
#include <string>
#include <vector>

#include "tessera/device/registry/enclosing_run.h"
#include "tessera/embed/stand_in/busy.h"
#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/slices.h"
#include "tessera/embed/stand_in/streams.h"

namespace tessera::stand_in {
namespace {

namespace registry = internal::registry;

struct JoinedRun {
  std::mutex mutex;
  std::atomic<Run*> run = nullptr;
};

bool IsOnlyVisibleCard(std::string uuid) {
  int count = 0;
  CUuuid seen = {};
  if (TESSERA_REAL(cuDeviceGetCount)(&count) != CUDA_SUCCESS || count != 1 ||
      TESSERA_REAL(cuDeviceGetUuid_v2)(&seen, Run::kDevice) != CUDA_SUCCESS) {
    return false;
  }
  std::string digits;
  for (const char byte : seen.bytes) {
    char pair[3];
    std::snprintf(pair, sizeof(pair), "%02x", static_cast<unsigned char>(byte));
    digits += pair;
  }
  std::erase(uuid, '-');
  return uuid.ends_with(digits);
}

// A run's share is held by an inherited descriptor, but some programs close it, and most close it
// in the children that they start. So each process that loads this library also holds the share
// itself.
[[gnu::constructor]] void HoldShare() {
  if (registry::IsInsideRun()) {
    new registry::EntryKeepAlive(std::getenv(registry::kRunVariable), registry::kOwnerId);
  }
}

}  // namespace

Run::Run(const registry::Entry& entry)
    : slice_(entry.slices.front()), account_(std::make_shared<RunAccount>(entry)) {}

Run* Run::Joined() { return PerProcess<JoinedRun>().run.load(std::memory_order_acquire); }

CUresult Run::Join() {
  JoinedRun& joined = PerProcess<JoinedRun>();
  const std::lock_guard lock(joined.mutex);
  if (joined.run != nullptr || !registry::IsInsideRun()) return CUDA_SUCCESS;
  const std::optional<registry::Entry> entry = registry::EnclosingRun();
  if (!entry) {
    return Refuse(CUDA_ERROR_NOT_PERMITTED,
                  "this process has lost the budget of its run. Pass TESSERA_RUN and "
                  "TESSERA_RUN_ENTRY on to it unchanged.");
  }
  const registry::Slice& slice = entry->slices.front();
  if (slice.is_cpu()) return CUDA_SUCCESS;
  if (!IsOnlyVisibleCard(slice.uuid)) {
    return Refuse(CUDA_ERROR_NOT_PERMITTED,
                  "this process sees another card than its run's, which is " + slice.uuid +
                      ". Leave CUDA_VISIBLE_DEVICES as tessera run has set it, and use --gpu.");
  }
  Run* run = new Run(*entry);
  if (run->sm_count() > 0) is_routing = true;
  joined.run = run;
  StartRecordingBusyTime(*run->account_);
  return CUDA_SUCCESS;
}

CUresult Run::GetGreenContext(CUgreenCtx& green) {
  if (green_ == nullptr) {
    const std::lock_guard lock(mutex_);
    const CUresult result = green_ == nullptr ? MakeGreenContext() : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS) {
      return Refuse(result, "the driver does not give this process its " +
                                std::to_string(sm_count()) + " SMs (CUDA error " +
                                std::to_string(result) +
                                "). Check that the card has free memory, " +
                                "and unset CUDA_MPS_ACTIVE_THREAD_PERCENTAGE.");
    }
  }
  green = green_;
  return CUDA_SUCCESS;
}

// Every process splits the card exactly as Card (device/cuda/card.h) does, so that a group number
// means the same SMs in all of them.
CUresult Run::MakeGreenContext() {
  const RelaxedCaptureMode relaxed;
  CUdevResource all;
  TESSERA_CU_TRY(TESSERA_REAL(cuDeviceGetDevResource)(kDevice, &all, CU_DEV_RESOURCE_TYPE_SM));
  unsigned count = std::min(all.sm.smCount, 255U);
  std::vector<CUdevResource> groups(count);
  CUdevResource remainder;
  TESSERA_CU_TRY(
      TESSERA_REAL(cuDevSmResourceSplitByCount)(groups.data(), &count, &all, &remainder, 0, 1));
  if (static_cast<int>(count) != slice_.device_sm_groups)
    return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  groups.resize(count);
  groups.push_back(remainder);
  std::vector<CUdevResource> own;
  for (const int group : slice_.sm_groups) {
    if (group < std::ssize(groups)) own.push_back(groups[group]);
  }
  CUdevResourceDesc description = nullptr;
  TESSERA_CU_TRY(TESSERA_REAL(cuDevResourceGenerateDesc)(&description, own.data(), own.size()));
  CUgreenCtx green = nullptr;
  TESSERA_CU_TRY(
      TESSERA_REAL(cuGreenCtxCreate)(&green, description, kDevice, CU_GREEN_CTX_DEFAULT_STREAM));
  Streams::Get().AddGreenContext(green, kDevice);
  green_ = green;
  return CUDA_SUCCESS;
}

void Run::DestroyGreenContext() {
  const std::lock_guard lock(mutex_);
  CUgreenCtx green = green_.exchange(nullptr);
  if (green == nullptr) return;
  Streams::Get().Forget([&](const Context& context) { return context.green == green; });
  TESSERA_REAL(cuGreenCtxDestroy)(green);
}

}  // namespace tessera::stand_in
