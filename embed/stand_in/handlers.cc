#include "tessera/embed/stand_in/handlers.h"

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/slices.h"

namespace tessera::stand_in {
namespace {

template <EntryPoint kEntry, typename... Arguments>
CUresult Obsolete(Arguments... arguments) {
  if (!IsInSlice()) return Real<CUresult (*)(Arguments...)>(kEntry)(arguments...);
  return Refuse(CUDA_ERROR_NOT_SUPPORTED,
                std::string(NameOf(kEntry)) + " is obsolete, and cannot be confined to a slice. " +
                    "Build the program with a current CUDA Toolkit, and use its successor.");
}

CUresult UnknownVersion() {
  return Refuse(CUDA_ERROR_NOT_SUPPORTED,
                "the program calls a version of a CUDA function that is newer than this tessera, "
                "and that cannot be confined. Build tessera with the program's CUDA Toolkit.");
}

struct Replacements {
  Replacements() {
    for (size_t i = 0; i < kEntryPointCount; ++i) {
      if (!DriverHas(static_cast<EntryPoint>(i))) continue;
      void* real = real_functions[i];
      if (Handlers()[i].function == nullptr) {
        by_address.emplace(real, real);
        continue;
      }
      by_address[real] = Handlers()[i].function;
      handled_names.insert(kNames[i].substr(0, kNames[i].find('_')));
    }
  }

  std::unordered_map<void*, void*> by_address;
  std::unordered_set<std::string_view> handled_names;  // Without their versions.
};

// The CUDA runtime and most libraries find the driver's functions through cuGetProcAddress. The
// real driver picks the version of the function, and the address that it returns selects the
// handler.
template <EntryPoint kEntry, typename... Rest>
CUresult GetProcAddress(const char* name, void** function, int version, Rest... rest) {
  TESSERA_CU_TRY(Real<CUresult (*)(const char*, void**, int, Rest...)>(kEntry)(name, function,
                                                                               version, rest...));
  if (*function == nullptr) return CUDA_SUCCESS;
  const Replacements& replacements = PerProcess<Replacements>();
  if (const auto known = replacements.by_address.find(*function);
      known != replacements.by_address.end()) {
    *function = known->second;
  } else if (replacements.handled_names.contains(name)) {
    *function = reinterpret_cast<void*>(UnknownVersion);
  }
  return CUDA_SUCCESS;
}

struct Table {
  Table() {
    AddRoutingHandlers(all);
    AddStreamHandlers(all);
    AddContextHandlers(all);
    AddDeviceHandlers(all);
    AddAllocationHandlers(all);
    AddPoolHandlers(all);
    AddVirtualMemoryHandlers(all);
    AddGraphHandlers(all);
    AddGraphNodeHandlers(all);
    TESSERA_HANDLE_AS(all, kTracks, cuGetProcAddress, GetProcAddress);
    TESSERA_HANDLE_AS(all, kTracks, cuGetProcAddress_v2, GetProcAddress);
    TESSERA_HANDLE_AS(all, kRefuses, cuMemAlloc, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuMemAllocPitch, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuArrayCreate, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuArray3DCreate, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuCtxCreate, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuLaunch, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuLaunchGrid, Obsolete);
    TESSERA_HANDLE_AS(all, kRefuses, cuLaunchCooperativeKernelMultiDevice, Obsolete);
  }

  HandlerTable all;
};

}  // namespace

const HandlerTable& Handlers() { return PerProcess<Table>().all; }

void* TargetOf(EntryPoint entry) {
  LoadDriver();
  void* handler = Handlers()[static_cast<size_t>(entry)].function;
  return handler != nullptr && DriverHas(entry) ? handler : Real<void*>(entry);
}

}  // namespace tessera::stand_in
