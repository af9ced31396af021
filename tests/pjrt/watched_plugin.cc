// Wraps the plug-in of TESSERA_TEST_PLUGIN. It adds the memory stats that XLA's CPU plug-in lacks,
// tells the tests what it was asked to do, and has the flaw that TESSERA_TEST_FLAW names.
#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "pjrt_c_api.h"

namespace {

constexpr int64_t kMemoryLimit = int64_t{1} << 30;

const PJRT_Api* real = nullptr;

std::mutex mutex;  // It guards all that follows.
std::map<std::string, int64_t> counts;
std::map<PJRT_Buffer*, std::pair<PJRT_Device*, int64_t>> buffers;
std::map<PJRT_Device*, int64_t> bytes_in_use;
std::map<PJRT_Device*, int64_t> peak_bytes;
std::string last_program;
std::string last_options;

void Count(const char* what, int64_t change = 1) {
  const std::lock_guard lock(mutex);
  counts[what] += change;
}

void Remember(PJRT_Buffer* buffer, PJRT_Device* device) {
  PJRT_Buffer_OnDeviceSizeInBytes_Args size = {PJRT_Buffer_OnDeviceSizeInBytes_Args_STRUCT_SIZE,
                                               nullptr, buffer, 0};
  real->PJRT_Buffer_OnDeviceSizeInBytes(&size);
  const std::lock_guard lock(mutex);
  buffers[buffer] = {device, size.on_device_size_in_bytes};
  bytes_in_use[device] += buffers[buffer].second;
  peak_bytes[device] = std::max(peak_bytes[device], bytes_in_use[device]);
}

std::string_view Flaw() {
  const char* flaw = std::getenv("TESSERA_TEST_FLAW");
  return flaw == nullptr ? "" : flaw;
}

// The only way to get an error that the real plug-in can destroy is to provoke one.
PJRT_Error* RefuseOption(PJRT_Client* client, std::string_view name) {
  PJRT_Program program = {PJRT_Program_STRUCT_SIZE, nullptr, nullptr, 0, name.data(), name.size()};
  PJRT_Client_Compile_Args compile = {
      PJRT_Client_Compile_Args_STRUCT_SIZE, nullptr, client, &program, "", 0, nullptr};
  return real->PJRT_Client_Compile(&compile);
}

PJRT_Error* CreateClient(PJRT_Client_Create_Args* args) {
  std::string options;
  for (size_t i = 0; i < args->num_options; ++i) {
    const PJRT_NamedValue& option = args->create_options[i];
    options += std::string(option.name, option.name_size) + "=";
    if (option.type == PJRT_NamedValue_kBool) options += option.bool_value ? "yes" : "no";
    if (option.type == PJRT_NamedValue_kInt64) options += std::to_string(option.int64_value);
    if (option.type == PJRT_NamedValue_kFloat) options += std::to_string(option.float_value);
    if (option.type == PJRT_NamedValue_kString) {
      options += "'" + std::string(option.string_value, option.value_size) + "'";
    }
    options += " ";
  }
  {
    const std::lock_guard lock(mutex);
    last_options = options;
  }
  if (PJRT_Error* error = real->PJRT_Client_Create(args)) return error;
  const bool refuses = Flaw() == "strict" && options.find("preallocate") != std::string::npos;
  return refuses ? RefuseOption(args->client, "preallocate") : nullptr;
}

PJRT_Error* Compile(PJRT_Client_Compile_Args* args) {
  Count("compiles");
  {
    const std::lock_guard lock(mutex);
    last_program.assign(args->program->code, args->program->code_size);
  }
  PJRT_Error* error = real->PJRT_Client_Compile(args);
  if (error == nullptr) Count("executables");
  return error;
}

PJRT_Error* DestroyExecutable(PJRT_LoadedExecutable_Destroy_Args* args) {
  Count("executables", -1);
  return real->PJRT_LoadedExecutable_Destroy(args);
}

size_t OutputCount(PJRT_LoadedExecutable* loaded) {
  PJRT_LoadedExecutable_GetExecutable_Args get = {
      PJRT_LoadedExecutable_GetExecutable_Args_STRUCT_SIZE, nullptr, loaded, nullptr};
  real->PJRT_LoadedExecutable_GetExecutable(&get);
  PJRT_Executable_NumOutputs_Args count = {PJRT_Executable_NumOutputs_Args_STRUCT_SIZE, nullptr,
                                           get.executable, 0};
  real->PJRT_Executable_NumOutputs(&count);
  PJRT_Executable_Destroy_Args destroy = {PJRT_Executable_Destroy_Args_STRUCT_SIZE, nullptr,
                                          get.executable};
  real->PJRT_Executable_Destroy(&destroy);
  return count.num_outputs;
}

PJRT_Error* Execute(PJRT_LoadedExecutable_Execute_Args* args) {
  Count("executions");
  if (PJRT_Error* error = real->PJRT_LoadedExecutable_Execute(args)) return error;
  const size_t count = OutputCount(args->executable);
  for (size_t i = 0; i < count; ++i) Remember(args->output_lists[0][i], args->execute_device);
  return nullptr;
}

PJRT_Error* Upload(PJRT_Client_BufferFromHostBuffer_Args* args) {
  Count("uploads");
  PJRT_Error* error = real->PJRT_Client_BufferFromHostBuffer(args);
  if (error == nullptr) Remember(args->buffer, args->device);
  return error;
}

PJRT_Error* Download(PJRT_Buffer_ToHostBuffer_Args* args) {
  Count("downloads");
  return real->PJRT_Buffer_ToHostBuffer(args);
}

PJRT_Error* Copy(PJRT_Buffer_CopyToDevice_Args* args) {
  PJRT_Error* error = real->PJRT_Buffer_CopyToDevice(args);
  if (error == nullptr) Remember(args->dst_buffer, args->dst_device);
  return error;
}

PJRT_Error* DestroyBuffer(PJRT_Buffer_Destroy_Args* args) {
  {
    const std::lock_guard lock(mutex);
    const auto [device, bytes] = buffers.extract(args->buffer).mapped();
    bytes_in_use[device] -= bytes;
  }
  return real->PJRT_Buffer_Destroy(args);
}

PJRT_Error* MemoryStats(PJRT_Device_MemoryStats_Args* args) {
  const std::lock_guard lock(mutex);
  args->bytes_in_use = bytes_in_use[args->device];
  args->peak_bytes_in_use = peak_bytes[args->device];
  args->peak_bytes_in_use_is_set = true;
  args->bytes_limit = kMemoryLimit;
  args->bytes_limit_is_set = true;
  return nullptr;
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  void* library = dlopen(std::getenv("TESSERA_TEST_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  static PJRT_Api api;
  api = *real;
  api.PJRT_Client_Create = CreateClient;
  api.PJRT_Client_Compile = Compile;
  api.PJRT_LoadedExecutable_Destroy = DestroyExecutable;
  api.PJRT_LoadedExecutable_Execute = Execute;
  api.PJRT_Client_BufferFromHostBuffer = Upload;
  api.PJRT_Buffer_CopyToDevice = Copy;
  api.PJRT_Buffer_ToHostBuffer = Download;
  api.PJRT_Buffer_Destroy = DestroyBuffer;
  api.PJRT_Device_MemoryStats = MemoryStats;
  if (Flaw() == "old") api.pjrt_api_version.minor_version = 23;
  if (Flaw() == "next") api.pjrt_api_version.major_version = 1;
  if (Flaw() == "short") api.struct_size = offsetof(PJRT_Api, PJRT_Buffer_Destroy);
  if (Flaw() == "gap") api.PJRT_Event_Await = nullptr;
  return Flaw() == "null" ? nullptr : &api;
}

extern "C" int64_t WatchedCount(const char* what) {
  const std::lock_guard lock(mutex);
  return counts[what];
}

extern "C" const char* WatchedProgram() { return last_program.c_str(); }

extern "C" const char* WatchedOptions() { return last_options.c_str(); }
