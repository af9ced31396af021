// A module's weights in a safetensors file.
#pragma once

#include <string>

#include "tessera/io/safetensors.h"
#include "tessera/train/module.h"

#pragma GCC visibility push(default)
namespace tessera {

absl::Status SaveWeights(const Module& module, const std::string& path);

struct LoadOptions {
  // The name or label of the device for the loaded parameters. By default each parameter stays on
  // its device, and one without a value goes to CPU:0.
  std::string device{};
  // If false, names that only the module or only the file has are listed in the LoadReport instead
  // of failing the call.
  bool strict = true;
};

struct LoadReport {
  std::vector<std::string> missing{};  // Parameters that the file lacks. They keep their values.
  std::vector<std::string> unused{};   // Tensors that the module lacks.
};

// `path` is a file of weights, the index of a sharded model, or a checkpoint. Names and shapes are
// checked first, and nothing changes if that check fails. The file may hold a tied parameter under
// any of its names.
absl::Status LoadWeights(Context& context, const Module& module, const std::string& path);
absl::StatusOr<LoadReport> LoadWeights(Context& context, const Module& module,
                                       const std::string& path, const LoadOptions& options);

}  // namespace tessera
#pragma GCC visibility pop
