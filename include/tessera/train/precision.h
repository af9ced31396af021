#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "tessera/runtime/dtype.h"

#pragma GCC visibility push(default)
namespace tessera {

// Which floating types training uses.
struct Precision {
  // "32-true", "64-true", "16-true", "bf16-true", "16-mixed" or "bf16-mixed". "32" and "64" mean
  // the true modes, and "16" and "bf16" the mixed ones.
  static absl::StatusOr<Precision> Parse(std::string_view name);

  std::string_view name = "32-true";
  // The parameters' dtype. Unless it is float32, floating inputs are cast to it too.
  DType parameters = DType::kFloat32;
  // In the mixed modes, the dtype in which matrix products, convolutions and attention are
  // computed.
  std::optional<DType> mixed{};
};

}  // namespace tessera
#pragma GCC visibility pop
