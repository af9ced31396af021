// Loading a PJRT plug-in, and calling its C API.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "pjrt_c_api.h"

// Declares the argument struct of a function of the API, with the size that the plug-in checks.
#define TESSERA_PJRT_ARGS(function, name) \
  function##_Args name = {};              \
  name.struct_size = function##_Args_STRUCT_SIZE

namespace tessera::internal::pjrt {

// Loads a plug-in, and checks that it has a supported API version and every function that tessera
// calls. The library is never unloaded.
absl::StatusOr<const PJRT_Api*> LoadApi(const std::string& path);

// Converts `error` to a status and destroys it. A null `error` means success.
absl::Status ToStatus(const PJRT_Api& api, PJRT_Error* error);

}  // namespace tessera::internal::pjrt
