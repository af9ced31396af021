#include "tessera/device/nvml/nvml.h"

#include <nvml.h>

#include <charconv>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/base/text_file.h"

namespace tessera::internal {

struct Nvml::Api {
  SharedLibrary library;
  ProcessStamp process{};
  TESSERA_FUNCTION(nvmlInit);
  TESSERA_FUNCTION(nvmlShutdown);
  TESSERA_FUNCTION(nvmlErrorString);
  TESSERA_FUNCTION(nvmlDeviceGetCount);
  TESSERA_FUNCTION(nvmlDeviceGetHandleByIndex);
  TESSERA_FUNCTION(nvmlDeviceGetHandleByUUID);
  TESSERA_FUNCTION(nvmlDeviceGetUUID);
  TESSERA_FUNCTION(nvmlDeviceGetName);
  TESSERA_FUNCTION(nvmlDeviceGetMemoryInfo_v2);
  TESSERA_FUNCTION(nvmlDeviceGetMaxMigDeviceCount);
  TESSERA_FUNCTION(nvmlDeviceGetMigDeviceHandleByIndex);
  TESSERA_FUNCTION(nvmlDeviceGetGpuInstanceId);
  TESSERA_FUNCTION(nvmlDeviceGetComputeInstanceId);
  TESSERA_FUNCTION(nvmlDeviceGetDeviceHandleFromMigDeviceHandle);
  TESSERA_FUNCTION(nvmlDeviceGetUtilizationRates);
  TESSERA_FUNCTION(nvmlDeviceGetFanSpeed);
  TESSERA_FUNCTION(nvmlDeviceGetTemperature);
  TESSERA_FUNCTION(nvmlDeviceGetFieldValues);
  TESSERA_FUNCTION(nvmlDeviceGetComputeRunningProcesses);
  TESSERA_OPTIONAL_FUNCTION(nvmlDeviceGetMemoryInfo);
  TESSERA_OPTIONAL_FUNCTION(nvmlSystemGetDriverVersion);
};

namespace {

bool Ok(nvmlReturn_t result) { return result == NVML_SUCCESS; }

std::optional<nvmlMemory_v2_t> Memory(const Nvml::Api& api, nvmlDevice_t device) {
  nvmlMemory_v2_t memory = {};
  memory.version = nvmlMemory_v2;
  if (Ok(api.nvmlDeviceGetMemoryInfo_v2(device, &memory))) return memory;
  // Some cards answer only the older call, which counts the driver's reserve as used.
  nvmlMemory_t older = {};
  if (api.nvmlDeviceGetMemoryInfo == nullptr || !Ok(api.nvmlDeviceGetMemoryInfo(device, &older))) {
    return {};
  }
  return nvmlMemory_v2_t{nvmlMemory_v2, older.total, 0, older.free, older.used};
}

// The major version, or 0 if it is unknown.
int DriverVersion(const Nvml::Api& api) {
  char text[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE] = "";
  if (api.nvmlSystemGetDriverVersion != nullptr) api.nvmlSystemGetDriverVersion(text, sizeof(text));
  int major = 0;
  std::from_chars(std::begin(text), std::end(text), major);
  return major;
}

CardInfo Describe(const Nvml::Api& api, nvmlDevice_t device) {
  char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = "";
  char model[NVML_DEVICE_NAME_V2_BUFFER_SIZE] = "";
  api.nvmlDeviceGetUUID(device, uuid, sizeof(uuid));
  api.nvmlDeviceGetName(device, model, sizeof(model));
  const nvmlMemory_v2_t memory = Memory(api, device).value_or(nvmlMemory_v2_t{});
  return {.uuid = uuid,
          .model = model,
          .memory_bytes = static_cast<int64_t>(memory.total),
          .reserved_bytes = static_cast<int64_t>(memory.reserved),
          .free_bytes = static_cast<int64_t>(memory.free)};
}

void AddMigInstances(const Nvml::Api& api, nvmlDevice_t device, CardInfo& card) {
  unsigned most = 0;
  if (!Ok(api.nvmlDeviceGetMaxMigDeviceCount(device, &most))) return;
  for (unsigned i = 0; i < most; ++i) {
    nvmlDevice_t instance = nullptr;
    if (!Ok(api.nvmlDeviceGetMigDeviceHandleByIndex(device, i, &instance))) continue;
    unsigned gpu_instance = 0;
    unsigned compute_instance = 0;
    api.nvmlDeviceGetGpuInstanceId(instance, &gpu_instance);
    api.nvmlDeviceGetComputeInstanceId(instance, &compute_instance);
    CardInfo& info = card.mig_instances.emplace_back(Describe(api, instance));
    info.parent_uuid = card.uuid;
    info.gpu_instance = gpu_instance;
    info.alias = absl::StrCat("MIG-", card.uuid, "/", gpu_instance, "/", compute_instance);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Nvml>> Nvml::Open(const std::string& path) {
  std::unique_ptr<Api> api(new Api{SharedLibrary(path)});
  if (!api->library.status().ok()) {
    return Error(absl::StatusCode::kUnavailable, "the NVIDIA driver cannot be loaded (",
                 api->library.status().message(),
                 "). Install it, or start the container with access to the GPUs.");
  }
  if (const nvmlReturn_t result = api->nvmlInit(); !Ok(result)) {
    return Error(absl::StatusCode::kUnavailable, "the NVIDIA driver does not answer (",
                 api->nvmlErrorString(result), "). Check that nvidia-smi works.");
  }
  return std::unique_ptr<Nvml>(new Nvml(std::move(api)));
}

Nvml::Nvml(std::unique_ptr<Api> api) : api_(std::move(api)) {}

Nvml::~Nvml() {
  if (!api_->process.forked()) api_->nvmlShutdown();
}

absl::StatusOr<std::vector<CardInfo>> Nvml::ListVisibleCards() const {
  unsigned count = 0;
  api_->nvmlDeviceGetCount(&count);
  std::vector<CardInfo> cards;
  for (unsigned i = 0; i < count; ++i) {
    nvmlDevice_t device = nullptr;
    // Skip a card that the process may not open, because CUDA leaves it out of its numbering too.
    if (!Ok(api_->nvmlDeviceGetHandleByIndex(i, &device))) continue;
    AddMigInstances(*api_, device, cards.emplace_back(Describe(*api_, device)));
  }
  if (cards.empty()) {
    return absl::NotFoundError(
        "the NVIDIA driver reports no card. Check that nvidia-smi lists one.");
  }
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<CardInfo> visible =
      VisibleCards(cards, variable ? std::optional<std::string_view>(variable) : std::nullopt,
                   DriverVersion(*api_));
  if (!visible.empty()) return visible;
  return Error(absl::StatusCode::kNotFound, "CUDA_VISIBLE_DEVICES=", Quoted(variable),
               " hides all ", cards.size(),
               " cards. Unset it, or list distinct indices or UUIDs in it.");
}

DeviceStats Nvml::Telemetry(const std::string& uuid) const {
  DeviceStats stats;
  nvmlDevice_t device = nullptr;
  if (!Ok(api_->nvmlDeviceGetHandleByUUID(uuid.c_str(), &device))) return stats;
  if (const std::optional<nvmlMemory_v2_t> memory = Memory(*api_, device)) {
    stats["memory.used (MB)"] = static_cast<double>(memory->used >> 20);
    stats["memory.free (MB)"] = static_cast<double>(memory->free >> 20);
  }
  if (nvmlUtilization_t rates; Ok(api_->nvmlDeviceGetUtilizationRates(device, &rates))) {
    stats["utilization.gpu (%)"] = rates.gpu;
    stats["utilization.memory (%)"] = rates.memory;
  }
  // A MIG instance has the fan and the temperatures of its card.
  if (nvmlDevice_t card; Ok(api_->nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device, &card))) {
    device = card;
  }
  unsigned value = 0;
  if (Ok(api_->nvmlDeviceGetFanSpeed(device, &value))) stats["fan.speed (%)"] = value;
  if (Ok(api_->nvmlDeviceGetTemperature(device, NVML_TEMPERATURE_GPU, &value))) {
    stats["temperature.gpu (°C)"] = value;
  }
  nvmlFieldValue_t field = {};
  field.fieldId = NVML_FI_DEV_MEMORY_TEMP;
  // A card without the sensor answers 0.
  if (Ok(api_->nvmlDeviceGetFieldValues(device, 1, &field)) && Ok(field.nvmlReturn) &&
      field.value.uiVal > 0) {
    stats["temperature.memory (°C)"] = field.value.uiVal;
  }
  return stats;
}

std::vector<DeviceProcess> Nvml::Processes(const std::string& uuid) const {
  nvmlDevice_t device = nullptr;
  unsigned count = 1024;
  std::vector<nvmlProcessInfo_t> infos(count);
  if (!Ok(api_->nvmlDeviceGetHandleByUUID(uuid.c_str(), &device)) ||
      !Ok(api_->nvmlDeviceGetComputeRunningProcesses(device, &count, infos.data()))) {
    return {};
  }
  std::vector<DeviceProcess> processes(count);
  for (unsigned i = 0; i < count; ++i) {
    processes[i].pid = static_cast<int>(infos[i].pid);
    processes[i].name = ReadFile(absl::StrCat("/proc/", infos[i].pid, "/comm")).value_or("");
    absl::StripAsciiWhitespace(&processes[i].name);
    const auto bytes = static_cast<int64_t>(infos[i].usedGpuMemory);
    if (bytes != NVML_VALUE_NOT_AVAILABLE) processes[i].memory_bytes = bytes;
  }
  return processes;
}

}  // namespace tessera::internal
