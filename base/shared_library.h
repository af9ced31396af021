#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Two steps, so that a header's renaming macros (cuMemAlloc to cuMemAlloc_v2) expand first.
#define TESSERA_SYMBOL_NAME(name) TESSERA_SYMBOL_TEXT(name)
#define TESSERA_SYMBOL_TEXT(name) #name
// Declares a member that points to the function `name` of the SharedLibrary `library`.
#define TESSERA_FUNCTION(name) \
  decltype(&::name) name = library.Require<decltype(&::name)>(TESSERA_SYMBOL_NAME(name))
// Like TESSERA_FUNCTION, but the member is null if the library lacks the function.
#define TESSERA_OPTIONAL_FUNCTION(name) \
  decltype(&::name) name = library.Find<decltype(&::name)>(TESSERA_SYMBOL_NAME(name))

namespace tessera::internal {

// A library loaded at run time. It stays loaded for the life of the process.
class SharedLibrary {
 public:
  // All run-time libraries are located through this constructor. A name with a slash is a path. Any
  // other name is searched for on the dynamic loader's path, then in NVIDIA's Python packages next
  // to tessera's, then under NCCL_HOME, CUDNN_HOME, CUDA_HOME, CONDA_PREFIX and /usr/local/cuda,
  // and last in the toolkit and the environment that built tessera.
  explicit SharedLibrary(std::string_view name);

  // Fails if the library or a required function is missing.
  const absl::Status& status() const { return status_; }
  // The file that was loaded, or the error of status().
  absl::StatusOr<std::string> path() const;

  // Both return null if the library lacks the function. Require also makes status() fail.
  template <typename Function>
  Function Find(const char* name) {
    return reinterpret_cast<Function>(Lookup(name, false));
  }
  template <typename Function>
  Function Require(const char* name) {
    return reinterpret_cast<Function>(Lookup(name, true));
  }

 private:
  void* Lookup(const char* name, bool required);

  std::string path_;
  void* handle_ = nullptr;
  absl::Status status_;
};

}  // namespace tessera::internal
