#include "tessera/device/pjrt/api.h"

#include <elf.h>

#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"

namespace tessera::internal::pjrt {
namespace {

// Older plug-ins expect a different syntax for some StableHLO attributes.
constexpr int kOldestMinorVersion = 55;

struct Function {
  const char* name;
  size_t offset;
};

#define TESSERA_PJRT_FUNCTION(name) {#name, offsetof(PJRT_Api, name)}
constexpr Function kNeededFunctions[] = {
    TESSERA_PJRT_FUNCTION(PJRT_Error_Destroy),
    TESSERA_PJRT_FUNCTION(PJRT_Error_Message),
    TESSERA_PJRT_FUNCTION(PJRT_Error_GetCode),
    TESSERA_PJRT_FUNCTION(PJRT_Plugin_Initialize),
    TESSERA_PJRT_FUNCTION(PJRT_Event_Destroy),
    TESSERA_PJRT_FUNCTION(PJRT_Event_IsReady),
    TESSERA_PJRT_FUNCTION(PJRT_Event_Await),
    TESSERA_PJRT_FUNCTION(PJRT_Client_Create),
    TESSERA_PJRT_FUNCTION(PJRT_Client_AddressableDevices),
    TESSERA_PJRT_FUNCTION(PJRT_Client_Compile),
    TESSERA_PJRT_FUNCTION(PJRT_Client_BufferFromHostBuffer),
    TESSERA_PJRT_FUNCTION(PJRT_DeviceDescription_Kind),
    TESSERA_PJRT_FUNCTION(PJRT_Device_GetDescription),
    TESSERA_PJRT_FUNCTION(PJRT_Device_MemoryStats),
    TESSERA_PJRT_FUNCTION(PJRT_LoadedExecutable_Destroy),
    TESSERA_PJRT_FUNCTION(PJRT_LoadedExecutable_Execute),
    TESSERA_PJRT_FUNCTION(PJRT_Buffer_Destroy),
    TESSERA_PJRT_FUNCTION(PJRT_Buffer_CopyToDevice),
    TESSERA_PJRT_FUNCTION(PJRT_Buffer_ToHostBuffer),
    TESSERA_PJRT_FUNCTION(PJRT_Buffer_ReadyEvent),
};
#undef TESSERA_PJRT_FUNCTION

// An older plug-in's function table is shorter than the one in tessera's header, so check its size
// before reading an entry.
bool Has(const PJRT_Api& api, const Function& function) {
  void* address = nullptr;
  if (api.struct_size < function.offset + sizeof(address)) return false;
  std::memcpy(static_cast<void*>(&address), reinterpret_cast<const char*>(&api) + function.offset,
              sizeof(address));
  return address != nullptr;
}

absl::Status CheckApi(const PJRT_Api* api, const std::string& path) {
  if (api == nullptr || api->struct_size < offsetof(PJRT_Api, PJRT_Error_Destroy)) {
    return Invalid(path, " gives no table of PJRT functions. Use a newer plug-in.");
  }
  const PJRT_Api_Version& version = api->pjrt_api_version;
  if (version.major_version != PJRT_API_MAJOR || version.minor_version < kOldestMinorVersion) {
    return Invalid(path, " has version ", version.major_version, ".", version.minor_version,
                   " of the PJRT API. Use a plug-in with ", PJRT_API_MAJOR, ".",
                   kOldestMinorVersion, " or a later ", PJRT_API_MAJOR, ".x.");
  }
  for (const Function& function : kNeededFunctions) {
    if (!Has(*api, function))
      return Invalid(path, " lacks ", function.name, ". Use a newer plug-in.");
  }
  return absl::OkStatus();
}

// The loader maps a library's segments without looking at the file's size, and then dies of SIGBUS.
// It reports every other kind of damage to the headers itself.
bool IsCutShort(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return false;
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header = {};
  file.read(reinterpret_cast<char*>(&header), sizeof(header));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return false;
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (int i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment = {};
    file.read(reinterpret_cast<char*>(&segment), sizeof(segment));
    if (segment.p_type == PT_LOAD && segment.p_offset + segment.p_filesz > size) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<const PJRT_Api*> LoadApi(const std::string& path) {
  if (IsCutShort(path)) return Invalid(path, " is cut short. Download or copy it again.");
  SharedLibrary library(path);
  if (!library.status().ok()) {
    return Invalid("cannot load ", library.status().message(),
                   ". Give the path of a PJRT plug-in's shared library.");
  }
  const auto get_api = library.Find<const PJRT_Api* (*)()>("GetPjrtApi");
  if (get_api == nullptr) {
    return Invalid(path, " is no PJRT plug-in: it lacks GetPjrtApi. Name one, such as libtpu.so.");
  }
  const PJRT_Api* api = get_api();
  TESSERA_RETURN_IF_ERROR(CheckApi(api, path));
  return api;
}

absl::Status ToStatus(const PJRT_Api& api, PJRT_Error* error) {
  if (error == nullptr) return absl::OkStatus();
  TESSERA_PJRT_ARGS(PJRT_Error_Message, message);
  message.error = error;
  api.PJRT_Error_Message(&message);
  TESSERA_PJRT_ARGS(PJRT_Error_GetCode, code);
  code.error = error;
  code.code = PJRT_Error_Code_UNKNOWN;
  api.PJRT_Error_GetCode(&code);
  // PJRT numbers its codes as Abseil does.
  absl::Status status =
      Error(static_cast<absl::StatusCode>(code.code),
            "the plug-in says: ", std::string_view(message.message, message.message_size));
  TESSERA_PJRT_ARGS(PJRT_Error_Destroy, destroy);
  destroy.error = error;
  api.PJRT_Error_Destroy(&destroy);
  return status;
}

}  // namespace tessera::internal::pjrt
