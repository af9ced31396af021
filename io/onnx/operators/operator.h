// An ONNX operator: the inputs and attributes that its nodes may have, and how a node is lowered to
// tessera's ops.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tessera/io/onnx/value.h"
#include "tessera/ops/array.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/nn.h"

namespace tessera::internal::onnx {

inline constexpr int64_t kNewestOpset = 26;

// The importer keeps integer attributes within int32, so the product of two cannot overflow.
using Attributes = std::map<std::string_view, Attrs::Value>;

// One node, as an operator's `lower` function sees it. Its inputs have not failed, and a device
// scope is set.
class Node {
 public:
  struct Form {
    int64_t opset = 0;
    Attributes attributes{};
    std::vector<bool> outputs{};  // For each output, whether the file gives it a name.
  };

  // If set, inputs of the first dtype are converted to the second.
  using Conversion = std::optional<std::pair<DType, DType>>;

  // An absent input is null.
  Node(const Form& form, absl::Span<const Value* const> inputs, Device& device,
       Conversion conversion)
      : form_(form), inputs_(inputs), device_(device), conversion_(std::move(conversion)) {}

  int64_t opset() const { return form_.opset; }
  size_t input_count() const { return inputs_.size(); }
  int64_t output_count() const { return std::ssize(form_.outputs); }
  bool wants(size_t output) const { return output < form_.outputs.size() && form_.outputs[output]; }

  bool has(size_t i) const { return i < inputs_.size() && inputs_[i] != nullptr; }
  const Shape& shape(size_t i = 0) const { return inputs_[i]->shape; }
  int rank() const { return shape().rank(); }
  DType dtype(size_t i = 0) const { return Converted(inputs_[i]->dtype); }
  DType Converted(DType dtype) const;
  // Returns input `i` on the device, or a null tensor if the input is absent.
  Tensor operator[](size_t i) const;
  std::vector<Tensor> inputs() const;

  // Numbers and Integers return the elements of an input that is known on the host, as those in
  // Operator::read_inputs always are. The result is empty if the input is absent. Integers clamps
  // to +-2^57, which is beyond every size.
  bool is_known(size_t i) const { return has(i) && inputs_[i]->is_known(); }
  std::vector<double> Numbers(size_t i) const;
  Ints Integers(size_t i) const;
  // Return the input's only element, or `otherwise` if it is absent. Other sizes are an error.
  absl::StatusOr<double> Number(size_t i, double otherwise = 0) const;
  absl::StatusOr<int64_t> Integer(size_t i, int64_t otherwise = 0) const;

  bool Has(std::string_view name) const { return form_.attributes.contains(name); }
  int64_t Int(std::string_view name, int64_t otherwise = 0) const { return Get(name, otherwise); }
  bool Flag(std::string_view name, bool otherwise = false) const;
  double Float(std::string_view name, double otherwise) const { return Get(name, otherwise); }
  Ints List(std::string_view name, const Ints& otherwise = {}) const {
    return Get(name, otherwise);
  }
  DType Type(std::string_view name, DType otherwise) const { return Get(name, otherwise); }
  // For an attribute with choices, the importer has already filled in the default.
  std::string Text(std::string_view name) const { return Get(name, std::string()); }
  // The attribute "axis", as a non-negative axis of the first input.
  absl::StatusOr<int> Axis(int64_t otherwise) const;
  // Reads a list that is attribute `name` in older opsets, and input `i` in newer ones.
  Ints ListOrInput(std::string_view name, size_t i) const {
    return has(i) ? Integers(i) : List(name);
  }

 private:
  template <typename T>
  T Get(std::string_view name, const T& otherwise) const {
    const auto found = form_.attributes.find(name);
    return found == form_.attributes.end() ? otherwise : std::get<T>(found->second);
  }
  absl::Status CheckOneElement(size_t i) const;

  const Form& form_;
  const absl::Span<const Value* const> inputs_;
  Device& device_;
  const Conversion conversion_;
};

// A node's outputs, or an error. An output that the node does not want may be null or missing.
struct Result {
  Result(Tensor output) : outputs{std::move(output)} {}
  Result(std::initializer_list<Tensor> several) : outputs(several) {}
  Result(std::vector<Tensor> several) : outputs(std::move(several)) {}
  Result(absl::Status failure) : status(std::move(failure)) {}

  absl::Status status{};
  std::vector<Tensor> outputs{};
};

struct AttributeRule {
  enum class Kind { kInt, kFloat, kInts, kText, kType, kTensor, kGraph, kTexts };

  std::string_view name;
  Kind kind = Kind::kInt;
  bool is_required = false;
  // The supported values, separated by '|', with the default first. For kTexts, each value is a
  // comma-separated list.
  std::string_view choices{};
};
constexpr AttributeRule IntAttr(std::string_view name) { return {name}; }
constexpr AttributeRule FloatAttr(std::string_view name) {
  return {name, AttributeRule::Kind::kFloat};
}
constexpr AttributeRule ListAttr(std::string_view name) {
  return {name, AttributeRule::Kind::kInts};
}
constexpr AttributeRule TypeAttr(std::string_view name) {
  return {name, AttributeRule::Kind::kType};
}
constexpr AttributeRule TextAttr(std::string_view name, std::string_view choices = {}) {
  return {name, AttributeRule::Kind::kText, false, choices};
}
constexpr AttributeRule Required(AttributeRule rule) {
  rule.is_required = true;
  return rule;
}

struct Operator {
  static constexpr int kMany = 1 << 16;
  struct Arity {
    int least = 1;
    int most = least;
  };

  std::string_view name;
  // Null for those that the importer or the interpreter deals with.
  Result (*lower)(const Node&) = nullptr;
  Arity inputs{};
  std::vector<AttributeRule> attributes{};
  // The inputs whose elements `lower` needs on the host.
  std::vector<int> read_inputs{};
  int most_outputs = 1;
  // The oldest supported opset. In earlier ones, the operator had a different meaning.
  int64_t since = 1;
  // Whether the operator reads only its inputs' shapes, so that its result is known on the host.
  bool needs_only_shapes = false;
  // Whether the operator has quantization scales, which conversion to a 16-bit type would spoil.
  bool is_quantized = false;
};

using Operators = std::vector<Operator>;

Operators AttentionOperators();
Operators ElementwiseOperators();
Operators IndexingOperators();
Operators LinearOperators();
Operators NormOperators();
Operators QuantizedOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators SamplingOperators();
Operators SelectionOperators();
Operators ShapeOperators();
Operators WindowOperators();

// All supported operators, which are in ONNX's default domain, by name.
const std::map<std::string_view, Operator>& AllOperators();

// Helpers that several files of operators share.
Tensor ProductOf(const Tensor& a, const Tensor& b);  // As NumPy's matmul, which takes vectors too.
std::vector<AttributeRule> ConvAttributes();
absl::StatusOr<ConvOptions> ConvOptionsOf(const Node& node, const Shape& filter);

}  // namespace tessera::internal::onnx
