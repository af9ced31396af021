#include "tessera/io/onnx/value.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tessera/ops/math.h"
#include "tessera/runtime/execution/transfer.h"

namespace tessera::internal::onnx {
namespace {

// Indexed by ONNX's type code. The types that tessera supports have tessera's dtype names.
constexpr std::string_view kTypeNames[] = {
    "undefined",      "float32",  "uint8",        "int8",           "uint16",
    "int16",          "int32",    "int64",        "string",         "bool",
    "float16",        "float64",  "uint32",       "uint64",         "complex64",
    "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
    "uint2",          "int2"};

float LargestOf(DType half) { return half == DType::kFloat16 ? 65504.0F : 0x1.FEp127F; }

}  // namespace

Value Value::OfTensor(Tensor tensor) { return {tensor.dtype(), tensor.shape(), std::move(tensor)}; }

Value Value::OfBytes(DType dtype, const Shape& shape, std::string bytes) {
  return {dtype, shape, {}, std::make_shared<const std::string>(std::move(bytes))};
}

Tensor Value::On(Device& device, DType wanted) const {
  const bool is_there = !tensor.is_null() && DeviceOf(tensor) == &device;
  if (is_there && tensor.dtype() == wanted) return tensor;
  if (dtype != DType::kFloat32 && wanted != dtype) return Cast(On(device, dtype), wanted);
  if (!is_known()) {
    const float largest = LargestOf(wanted);
    return Cast(Select(IsInf(tensor), tensor, ClipByValue(tensor, -largest, largest)), wanted);
  }
  if (wanted == dtype) return Upload(device, dtype, bytes->data(), shape);
  return Upload(device, wanted, Narrowed(*bytes, wanted).data(), shape);
}

std::string Narrowed(std::string_view floats, DType dtype) {
  std::string halves(floats.size() / 2, '\0');
  const float largest = LargestOf(dtype);
  VisitDType<DTypeSet{DType::kFloat16, DType::kBFloat16}>(dtype, [&]<typename T>(T) {
    for (size_t i = 0; i < floats.size() / sizeof(float); ++i) {
      float value = 0;
      std::memcpy(&value, floats.data() + i * sizeof(float), sizeof(float));
      const T half(std::isfinite(value) ? std::clamp(value, -largest, largest) : value);
      std::memcpy(halves.data() + i * sizeof(T), &half, sizeof(T));
    }
  });
  return halves;
}

std::optional<DType> DTypeOfCode(int64_t code) { return ParseDType(NameOfCode(code)); }

std::string NameOfCode(int64_t code) {
  if (code >= 0 && code < std::ssize(kTypeNames)) return std::string(kTypeNames[code]);
  return absl::StrCat("number ", code);
}

}  // namespace tessera::internal::onnx
