// An NVML for machine.h. Figures derive from the index.
#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "tessera/tests/fake_driver/machine.h"

namespace {

using tessera::fake::kUuids;
using tessera::fake::MemorySource;

unsigned Index(nvmlDevice_t device) { return reinterpret_cast<uintptr_t>(device) - 1; }
nvmlDevice_t Handle(uintptr_t index) { return reinterpret_cast<nvmlDevice_t>(index + 1); }

template <typename T>
nvmlReturn_t Give(T* to, T value, bool supported = true) {
  if (supported) *to = value;
  return supported ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

}  // namespace

// The real one loads the driver too.
nvmlReturn_t nvmlInit() {
  dlopen("libcuda.so.1", RTLD_LAZY);
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }
const char* nvmlErrorString(nvmlReturn_t) { return "fake"; }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return Give(count, 3U); }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned i, nvmlDevice_t* device) {
  return Give(device, Handle(i));
}
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  for (unsigned i = 0; i < std::size(kUuids); ++i) {
    if (std::strcmp(uuid, kUuids[i]) == 0) return Give(device, Handle(i));
  }
  return NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  std::snprintf(uuid, size, "%s", kUuids[Index(device)]);
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t, char* name, unsigned size) {
  std::snprintf(name, size, "Fake");
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  const char* free = std::getenv("FAKE_FREE_GIB");
  return Give(memory,
              {0, 16ULL << 30, 0, (free == nullptr ? 1ULL : std::atoi(free)) << 30,
               (100ULL + Index(device)) << 20},
              MemorySource().empty());
}
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t, nvmlMemory_t* memory) {
  return Give(memory, {12ULL << 30, 1ULL << 30, 11ULL << 30}, MemorySource() == "older");
}
nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned size) {
  const char* wanted = std::getenv("FAKE_DRIVER_VERSION");
  std::snprintf(version, size, "%s", wanted == nullptr ? "580.65.06" : wanted);
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return Give(count, 7U, Index(device) == 2);
}
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t, unsigned i, nvmlDevice_t* instance) {
  return Give(instance, Handle(3 + i), i < 3);
}
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  return Give(id, std::min(Index(device), 4U));
}
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) {
  return Give(id, Index(device) == 5 ? 1U : 0U);
}
nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance,
                                                          nvmlDevice_t* card) {
  return Give(card, Handle(2), Index(instance) > 2);
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  return Give(rates, {10 + Index(device), 20 + Index(device)}, Index(device) < 2);
}
nvmlReturn_t nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned* speed) {
  return Give(speed, 30U, Index(device) == 0);
}
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t,
                                      unsigned* degrees) {
  return Give(degrees, 40 + Index(device));
}
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t, int, nvmlFieldValue_t*) { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t, unsigned* count,
                                                  nvmlProcessInfo_t* infos) {
  infos[0] = {1, 5 << 20, 0, 0};
  infos[1] = {2, ~0ULL, 0, 0};
  return Give(count, 2U);
}
