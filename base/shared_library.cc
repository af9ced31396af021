#include "tessera/base/shared_library.h"

#include <dlfcn.h>

#include "tessera/base/status.h"

namespace tessera::internal {

SharedLibrary::SharedLibrary(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      path_ = path;
      status_ = absl::OkStatus();
      return;
    }
    status_.Update(absl::UnavailableError(dlerror()));
  }
}

void* SharedLibrary::Lookup(const char* name, bool required) {
  void* symbol = handle_ == nullptr ? nullptr : dlsym(handle_, name);
  if (symbol == nullptr && required && status_.ok()) {
    status_ = Error(absl::StatusCode::kUnavailable, path_, " is too old: it lacks ", name);
  }
  return symbol;
}

}  // namespace tessera::internal
