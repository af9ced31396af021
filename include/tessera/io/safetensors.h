// Files of named tensors, as Hugging Face's safetensors library reads and writes them.
#pragma once

#include <map>
#include <string>

#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
namespace tessera {

struct Archive {
  std::map<std::string, Tensor> tensors{};
  std::map<std::string, std::string> metadata{};
};

// Waits for the tensors' values. The file is replaced whole or not at all.
absl::Status SaveSafetensors(const Archive& archive, const std::string& path);
// `path` is a file, or the .json index of a sharded model. The tensors go straight to `device`,
// which is a name or a label, or else to CPU:0. A dtype that tessera lacks is widened.
absl::StatusOr<Archive> LoadSafetensors(Context& context, const std::string& path);
absl::StatusOr<Archive> LoadSafetensors(Context& context, const std::string& path,
                                        std::string_view device);

}  // namespace tessera
#pragma GCC visibility pop
