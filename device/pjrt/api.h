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

// Checks the version of the library's API, and that it has every function that tessera calls. The
// library stays loaded.
absl::StatusOr<const PJRT_Api*> LoadApi(const std::string& path);

// Takes over `error`, which is null for success.
absl::Status ToStatus(const PJRT_Api& api, PJRT_Error* error);

}  // namespace tessera::internal::pjrt
