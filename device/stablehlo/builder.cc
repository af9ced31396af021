#include "tessera/device/stablehlo/builder.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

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

std::string FunctionText(const Values& arguments, std::string_view body, const Values& results) {
  return absl::StrCat("func.func @main(", DeclarationsOf(arguments), ") -> (", TypesOf(results),
                      ") {\n", body, "\"func.return\"(", NamesOf(results), ") : (",
                      TypesOf(results), ") -> ()\n}\n");
}

std::string JoinStatements(const auto& statements) {
  return absl::StrJoin(statements, "",
                       [](std::string* out, const auto& each) { out->append(each.text); });
}

bool IsCostly(std::string_view instruction) {
  return instruction == "stablehlo.dot_general" || instruction == "stablehlo.convolution" ||
         instruction == "stablehlo.while";
}

// Whether each element of the result equals some element of the only operand.
bool OnlyCopiesElements(const Instruction& instruction) {
  const std::string_view name = instruction.name;
  if (name == "stablehlo.convert") {
    return instruction.operands[0].type == DType::kInt32 &&
           instruction.results[0].type == DType::kInt64;
  }
  return name == "stablehlo.reshape" || name == "stablehlo.broadcast_in_dim" ||
         name == "stablehlo.transpose" || name == "stablehlo.slice";
}

bool IsFloating(const Value& value) { return value.type.is_floating(); }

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
  Value argument = NewValue(type);
  argument.source.argument = arguments_.size();
  return arguments_.emplace_back(std::move(argument));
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
  if (OnlyCopiesElements(instruction)) results[0].source = instruction.operands[0].source;
  std::string text;
  if (!results.empty()) absl::StrAppend(&text, NamesOf(results), " = ");
  absl::StrAppend(&text, "\"", instruction.name, "\"(", NamesOf(instruction.operands), ")");
  if (!instruction.regions.empty()) {
    absl::StrAppend(&text, " (", absl::StrJoin(instruction.regions, ", "), ")");
  }
  if (!instruction.attributes.empty()) absl::StrAppend(&text, " {", instruction.attributes, "}");
  absl::StrAppend(&text, " : (", TypesOf(instruction.operands), ") -> (", TypesOf(results), ")\n");
  body_.push_back({std::move(text), results, IsCostly(instruction.name)});
  return results;
}

std::string Builder::WriteRegion(absl::Span<const TensorType> arguments,
                                 absl::FunctionRef<Values(const Values&)> body) {
  Values declared;
  for (const TensorType& type : arguments) declared.push_back(NewValue(type));
  std::vector<Statement> outer = std::exchange(body_, {});
  AddAll({"stablehlo.return", body(declared)});
  const std::string inner = JoinStatements(std::exchange(body_, std::move(outer)));
  return absl::StrCat("{\n^entry(", DeclarationsOf(declared), "):\n", inner, "}");
}

std::string Builder::Finish(const Values& results) const {
  return FunctionText(arguments_, JoinStatements(body_), results);
}

std::optional<Excerpt> Builder::CheapExcerpt(const Value& result) const {
  if (std::ranges::none_of(body_, &Statement::is_costly)) return std::nullopt;
  absl::flat_hash_set<std::string> needed = {result.name};
  const auto is_needed = [&](const Value& value) { return needed.contains(value.name); };
  std::vector<Statement> kept;
  for (auto statement = body_.rbegin(); statement != body_.rend(); ++statement) {
    if (std::ranges::none_of(statement->results, is_needed)) continue;
    if (statement->is_costly || std::ranges::any_of(statement->results, IsFloating)) {
      return std::nullopt;
    }
    kept.push_back(*statement);
    // The text also names the values that the statement's regions take from outside.
    for (const std::string_view word : absl::StrSplit(statement->text, absl::ByAnyChar(" ,()\n"))) {
      if (word.starts_with('%')) needed.emplace(word);
    }
  }
  std::ranges::reverse(kept);

  Excerpt excerpt;
  Values arguments;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (!is_needed(arguments_[i])) continue;
    if (IsFloating(arguments_[i])) return std::nullopt;
    arguments.push_back(arguments_[i]);
    excerpt.arguments.push_back(i);
  }
  excerpt.text = FunctionText(arguments, JoinStatements(kept), {result});
  return excerpt;
}

std::string IntArray(absl::Span<const int64_t> numbers) {
  return absl::StrCat("array<i64", numbers.empty() ? "" : ": ", absl::StrJoin(numbers, ", "), ">");
}

}  // namespace tessera::internal::hlo
