#include "tessera/base/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/match.h"
#include "tessera/base/own_file.h"
#include "tessera/base/status.h"

namespace tessera::internal {

namespace {

std::vector<std::string> CandidatePaths(std::string_view name) {
  std::vector<std::string> paths = {std::string(name)};
  if (absl::StrContains(name, '/')) return paths;
  // As a Python package, tessera is in site-packages/tessera/{bin,lib}, beside NVIDIA's packages.
  const std::filesystem::path nvidia =
      OwnFile().parent_path().parent_path().parent_path() / "nvidia";
  for (const char* package : {"cu13", "cudnn", "nccl"})
    paths.push_back(nvidia / package / "lib" / name);
  const char* const roots[] = {std::getenv("NCCL_HOME"), std::getenv("CUDNN_HOME"),
                               std::getenv("CUDA_HOME"), std::getenv("CONDA_PREFIX"),
                               "/usr/local/cuda",        TESSERA_TOOLKIT,
                               TESSERA_ENVIRONMENT};
  for (const char* root : roots) {
    if (root == nullptr || *root == '\0') continue;
    paths.push_back(absl::StrCat(root, "/lib64/", name));
    paths.push_back(absl::StrCat(root, "/lib/", name));
  }
  return paths;
}

}  // namespace

SharedLibrary::SharedLibrary(std::string_view name) {
  for (const std::string& path : CandidatePaths(name)) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      const link_map* loaded = nullptr;
      path_ = dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name
                                                                                 : path;
      status_ = absl::OkStatus();
      return;
    }
    status_.Update(absl::UnavailableError(dlerror()));
  }
}

absl::StatusOr<std::string> SharedLibrary::path() const {
  TESSERA_RETURN_IF_ERROR(status_);
  return path_;
}

void* SharedLibrary::Lookup(const char* name, bool required) {
  void* symbol = handle_ == nullptr ? nullptr : dlsym(handle_, name);
  if (symbol == nullptr && required && status_.ok()) {
    status_ = Error(absl::StatusCode::kUnavailable, path_, " is too old: it lacks ", name);
  }
  return symbol;
}

}  // namespace tessera::internal
