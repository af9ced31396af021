#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal::onnx {

// A value of up to this size that does not depend on the inputs' elements is known on the host.
inline constexpr int64_t kMaxFoldedElements = 4096;

// What an edge of the graph carries: a tensor on the model's device, bytes on the host, or both.
struct Value {
  static Value OfTensor(Tensor tensor);
  static Value OfBytes(DType dtype, const Shape& shape, std::string bytes);

  bool is_known() const { return bytes != nullptr; }
  // Returns the value as a tensor of `wanted`, which may differ from `dtype` if both are floating.
  Tensor On(Device& device, DType wanted) const;

  DType dtype = DType::kFloat32;
  Shape shape{};
  // If `bytes` holds float32, the tensor may hold the same numbers in the model's 16-bit type.
  Tensor tensor{};
  std::shared_ptr<const std::string> bytes{};
};

// Converts float32 to a 16-bit type. Finite numbers saturate rather than become infinite, because
// models mask with the lowest float32 and then multiply that by 0.
std::string Narrowed(std::string_view floats, DType dtype);

// Absent for an element type that tessera lacks.
std::optional<DType> DTypeOfCode(int64_t code);
std::string NameOfCode(int64_t code);

}  // namespace tessera::internal::onnx
