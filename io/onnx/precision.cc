#include "tessera/io/onnx/precision.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tessera::internal::onnx {
namespace {

// Operators whose results are often far larger than their inputs, as in a norm that is written as
// separate ops. With float16, they run in float32.
constexpr std::string_view kWidening[] = {"Exp",      "Pow",       "Reciprocal",
                                          "ReduceL2", "ReduceSum", "ReduceSumSquare"};
// With float16, these operators run in float32 if an input needs that; see NeedsFloat32.
constexpr std::string_view kPromoting[] = {"Add", "Clip", "Div", "Max",
                                           "Min", "Mul",  "Sub", "Where"};
// Operators that accept float32 statistics beside a 16-bit tensor, and so need no conversion.
constexpr std::string_view kMixing[] = {"BatchNormalization", "GroupNormalization",
                                        "InstanceNormalization"};

// Whether the value may be an epsilon, a mask, or something else that float16 cannot hold.
bool NeedsFloat32(const Value* value) {
  if (value == nullptr || value->dtype != DType::kFloat32) return false;
  if (!value->is_known()) return true;
  std::vector<float> numbers(value->shape.num_elements());
  std::ranges::copy(*value->bytes, reinterpret_cast<char*>(numbers.data()));
  return std::ranges::any_of(numbers, [&](float number) {
    const bool is_epsilon = numbers.size() == 1 && number != 0 && std::abs(number) < 0x1p-14F;
    return is_epsilon || std::abs(number) > 0x1p15F;
  });
}

}  // namespace

Node::Conversion ConversionFor(const Operator& op, absl::Span<const Value* const> inputs,
                               std::optional<DType> narrow) {
  const auto is_among = [&](const auto& names) { return std::ranges::count(names, op.name) > 0; };
  const auto is_narrow = [&](const Value* input) {
    return input != nullptr && input->dtype == narrow;
  };
  if (!narrow || std::ranges::none_of(inputs, is_narrow) || is_among(kMixing)) return std::nullopt;
  const bool widens =
      narrow == DType::kFloat16 &&
      (is_among(kWidening) || (is_among(kPromoting) && std::ranges::any_of(inputs, NeedsFloat32)));
  return widens ? std::pair(*narrow, DType::kFloat32) : std::pair(DType::kFloat32, *narrow);
}

}  // namespace tessera::internal::onnx
