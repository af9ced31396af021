#include "tessera/device/stablehlo/builder.h"

#include <functional>
#include <numeric>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tessera::internal::hlo {
namespace {

std::string NamesOf(const Values& values) {
  return absl::StrJoin(values, ", ",
                       [](std::string* out, const Value& value) { out->append(value.name); });
}

std::string TypesOf(const Values& values) {
  return absl::StrJoin(values, ", ",
                       [](std::string* out, const Value& value) { out->append(value.ToString()); });
}

std::string DeclarationsOf(const Values& values) {
  return absl::StrJoin(values, ", ", [](std::string* out, const Value& value) {
    absl::StrAppend(out, value.name, ": ", value.ToString());
  });
}

std::string Literal(const TensorType& type, const void* elements) {
  const auto bytes = static_cast<size_t>(type.size() * type.type.bits / 8);
  const std::string_view data(static_cast<const char*>(elements), bytes);
  if (!type.type.is_bool()) return absl::StrCat("\"0x", absl::BytesToHexString(data), "\"");
  // Bools are written as a list, because versions of MLIR differ in how they pack them into
  // hexadecimal digits.
  const auto write = [](std::string* out, char bit) { out->append(bit != 0 ? "true" : "false"); };
  return absl::StrCat("[", absl::StrJoin(data, ", ", write), "]");
}

}  // namespace

std::string Type::ToString() const {
  switch (kind) {
    case DTypeKind::kFloating:
      return absl::StrCat(is_bfloat ? "bf" : "f", bits);
    case DTypeKind::kSigned:
      return absl::StrCat("i", bits);
    case DTypeKind::kUnsigned:
      return absl::StrCat("ui", bits);
    default:
      return "i1";
  }
}

int64_t TensorType::size() const {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

std::string TensorType::ToString() const {
  std::string text = "tensor<";
  for (const int64_t length : dims) absl::StrAppend(&text, length, "x");
  return absl::StrCat(text, type.ToString(), ">");
}

Value Builder::NewValue(const TensorType& type) {
  return {type, this, absl::StrCat("%v", value_count_++)};
}

Value Builder::AddArgument(const TensorType& type) {
  return arguments_.emplace_back(NewValue(type));
}

Value Builder::AddConstant(const TensorType& type, const void* elements) {
  const TensorType flat = {type.type, {type.size()}};
  const TensorType& written = type.type.is_bool() ? flat : type;
  const Value constant = Add({.name = "stablehlo.constant",
                              .results = {written},
                              .attributes = absl::StrCat("value = dense<", Literal(type, elements),
                                                         "> : ", written.ToString())});
  return written.dims == type.dims ? constant : Add({"stablehlo.reshape", {constant}, {type}});
}

Values Builder::AddAll(const Instruction& instruction) {
  Values results;
  for (const TensorType& type : instruction.results) results.push_back(NewValue(type));
  if (!results.empty()) absl::StrAppend(&body_, NamesOf(results), " = ");
  absl::StrAppend(&body_, "\"", instruction.name, "\"(", NamesOf(instruction.operands), ")");
  if (!instruction.regions.empty()) {
    absl::StrAppend(&body_, " (", absl::StrJoin(instruction.regions, ", "), ")");
  }
  if (!instruction.attributes.empty()) absl::StrAppend(&body_, " {", instruction.attributes, "}");
  absl::StrAppend(&body_, " : (", TypesOf(instruction.operands), ") -> (", TypesOf(results), ")\n");
  return results;
}

std::string Builder::WriteRegion(absl::Span<const TensorType> arguments,
                                 absl::FunctionRef<Values(const Values&)> body) {
  Values declared;
  for (const TensorType& type : arguments) declared.push_back(NewValue(type));
  std::string outer = std::exchange(body_, "");
  AddAll({"stablehlo.return", body(declared)});
  const std::string inner = std::exchange(body_, std::move(outer));
  return absl::StrCat("{\n^entry(", DeclarationsOf(declared), "):\n", inner, "}");
}

std::string Builder::Finish(const Values& results) const {
  return absl::StrCat("func.func @main(", DeclarationsOf(arguments_), ") -> (", TypesOf(results),
                      ") {\n", body_, "\"func.return\"(", NamesOf(results), ") : (",
                      TypesOf(results), ") -> ()\n}\n");
}

std::string IntArray(absl::Span<const int64_t> numbers) {
  return absl::StrCat("array<i64", numbers.empty() ? "" : ": ", absl::StrJoin(numbers, ", "), ">");
}

}  // namespace tessera::internal::hlo
