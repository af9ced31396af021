#pragma once

#include "tessera/io/onnx/program.h"

namespace tessera::internal::onnx {

// Checks the whole model before it puts any weight on the device. If `narrow` is set, it is the
// 16-bit type that float32 weights are converted to.
absl::StatusOr<Program> Import(const std::string& path, Device& device,
                               std::optional<DType> narrow);

}  // namespace tessera::internal::onnx
