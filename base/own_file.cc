#include "tessera/base/own_file.h"

#include <dlfcn.h>

namespace tessera::internal {

std::filesystem::path OwnFile() {
  Dl_info own = {};
  dladdr(reinterpret_cast<void*>(&OwnFile), &own);
  const bool is_library =
      own.dli_fname != nullptr && std::string_view(own.dli_fname).ends_with("libtessera.so");
  std::error_code unused;
  return std::filesystem::canonical(is_library ? own.dli_fname : "/proc/self/exe", unused);
}

}  // namespace tessera::internal
