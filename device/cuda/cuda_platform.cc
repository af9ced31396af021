#include "tessera/device/cuda/cuda_platform.h"

#include <map>

#include "tessera/config/selection.h"
#include "tessera/device/cuda/cuda_backend.h"
#include "tessera/device/nvml/nvml.h"
#include "tessera/device/registry/enclosing_run.h"

namespace tessera::internal {
namespace {

// What a process's CUDA context and loaded kernels take, with room to spare: a context alone holds
// 526 MiB of an H200. Measuring it would mean allocating it, which planning must not do.
constexpr int64_t kContextAllowance = MiB(768);

// NVML gives no figure for a card that shares the host's memory. Then only the driver knows.
absl::StatusOr<int64_t> MemoryOf(const CardInfo& info) {
  if (info.memory_bytes > 0) return info.memory_bytes;
  TESSERA_ASSIGN_OR_RETURN(const Card* const card, Card::Find(info.uuid));
  return card->TotalBytes();
}

PhysicalDevice ToDevice(const CardInfo& info, int64_t memory_bytes) {
  PhysicalDevice device = {.model = info.model,
                           .uuid = info.uuid,
                           .memory_bytes = memory_bytes,
                           .driver_overhead_bytes = info.reserved_bytes + kContextAllowance};
  // NVML describes the whole card, also to a program under `tessera run`.
  if (const auto slice = registry::EnclosingRunsCard(); slice && slice->uuid == info.uuid) {
    device.memory_bytes = slice->limit_bytes;
    device.driver_overhead_bytes = 0;
  }
  return device;
}

class CudaPlatform final : public PartialPlatform {
 public:
  std::string type() const override { return "GPU"; }

  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool start_driver) override {
    // This NVML session closes on return, so that listing devices leaves no state for a forked
    // child to inherit.
    TESSERA_ASSIGN_OR_RETURN(const std::unique_ptr<Nvml> nvml, Nvml::Open());
    TESSERA_ASSIGN_OR_RETURN(const std::vector<CardInfo> cards, nvml->ListVisibleCards());
    std::vector<PhysicalDevice> devices;
    omissions_.clear();
    for (const CardInfo& info : cards) {
      const absl::StatusOr<int64_t> memory_bytes = MemoryOf(info);
      if (!memory_bytes.ok()) {
        omissions_.push_back(
            absl::StrCat("The card ", info.uuid, " is left out, because neither ",
                         "NVML nor CUDA tells its memory: ", memory_bytes.status().message()));
        continue;
      }
      whole_cards_[info.uuid] = info.is_mig_instance() ? info.parent_uuid : info.uuid;
      devices.push_back(ToDevice(info, *memory_bytes));
      // A card that CUDA cannot reach stays listed; opening it tells why.
      if (!start_driver) continue;
      if (const auto card = Card::Find(info.uuid); card.ok()) (*card)->Describe(devices.back());
    }
    return devices;
  }

  std::vector<std::string> ListOmissions() const override { return omissions_; }

  absl::StatusOr<Backend> Open(const PhysicalDevice& physical, const LogicalDevice&) override {
    TESSERA_ASSIGN_OR_RETURN(Card* const card, Card::Find(physical.uuid));
    TESSERA_RETURN_IF_ERROR(card->Open());
    TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Queue> queue,
                             Queue::Create(*card, card->partition().WholeCard()));
    return Backend{
        std::make_shared<CudaBackend>(*card, whole_cards_[physical.uuid], std::move(queue))};
  }

  absl::Status AssignCompute(const PhysicalDevice& physical, const ComputeShares& shares) override {
    TESSERA_ASSIGN_OR_RETURN(Card* const card, Card::Find(physical.uuid));
    return card->partition().Assign(shares);
  }

  DeviceStats Telemetry(const PhysicalDevice& physical) override {
    const Nvml* nvml = Session();
    return nvml == nullptr ? DeviceStats() : nvml->Telemetry(physical.uuid);
  }

  std::vector<DeviceProcess> Processes(const PhysicalDevice& physical) override {
    const Nvml* nvml = Session();
    return nvml == nullptr ? std::vector<DeviceProcess>() : nvml->Processes(physical.uuid);
  }

 private:
  const Nvml* Session() {
    std::call_once(opened_, [&] { nvml_ = Nvml::Open().value_or(nullptr); });
    return nvml_.get();
  }

  // The context's mutex guards these two.
  std::vector<std::string> omissions_;
  std::map<std::string, std::string> whole_cards_;  // See CudaInterop::whole_card.

  std::once_flag opened_;
  std::unique_ptr<Nvml> nvml_;
};

}  // namespace

std::shared_ptr<Platform> MakeCudaPlatform() { return std::make_shared<CudaPlatform>(); }

absl::StatusOr<CardSurvey> SurveyCard(int index) {
  TESSERA_ASSIGN_OR_RETURN(const std::unique_ptr<Nvml> nvml, Nvml::Open());
  TESSERA_ASSIGN_OR_RETURN(const std::vector<CardInfo> cards, nvml->ListVisibleCards());
  if (index >= std::ssize(cards)) {
    return Invalid("the last one is GPU:", cards.size() - 1, ". Choose one from tessera devices.");
  }
  const CardInfo& info = cards[index];
  TESSERA_ASSIGN_OR_RETURN(const int64_t memory_bytes, MemoryOf(info));
  CardSurvey survey = {.device = ToDevice(info, memory_bytes),
                       .free_bytes = info.memory_bytes > 0 ? info.free_bytes : memory_bytes,
                       .processes = nvml->Processes(info.uuid)};
  survey.device.type = "GPU";
  survey.device.index = index;
  survey.device.name = PhysicalDeviceName("GPU", index);
  return survey;
}

absl::Status DescribeSms(PhysicalDevice& device) {
  TESSERA_ASSIGN_OR_RETURN(const Card* const card, Card::Find(device.uuid));
  card->Describe(device);
  return absl::OkStatus();
}

absl::StatusOr<std::string> LocateCudaDriver() { return Cu().library.path(); }

absl::StatusOr<std::string> LocateCudnn() { return SharedLibrary("libcudnn.so.9").path(); }

absl::StatusOr<std::string> LocateCublas() {
  return SharedLibrary(absl::StrCat("libcublasLt.so.", CUDA_VERSION / 1000)).path();
}

}  // namespace tessera::internal
