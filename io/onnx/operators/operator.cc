#include "tessera/io/onnx/operators/operator.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tessera/base/fork.h"

namespace tessera::internal::onnx {
namespace {

template <typename Visitor>
void ForEachElement(const Value& value, const Visitor& visit) {
  VisitDType<kEveryType>(value.dtype, [&]<typename T>(T element) {
    for (size_t at = 0; at < value.bytes->size(); at += sizeof(T)) {
      std::memcpy(&element, value.bytes->data() + at, sizeof(T));
      visit(static_cast<ComputeType<T>>(element));
    }
  });
}

// These operators have no `lower`: the importer handles Constant and Identity, and the interpreter
// handles If.
Operators StructuralOperators() {
  using enum AttributeRule::Kind;
  return {{.name = "Constant", .inputs = {0}},
          {.name = "Identity"},
          {.name = "If",
           .attributes = {{"then_branch", kGraph, true}, {"else_branch", kGraph, true}},
           .read_inputs = {0},
           .most_outputs = Operator::kMany}};
}

}  // namespace

DType Node::Converted(DType dtype) const {
  return conversion_ && conversion_->first == dtype ? conversion_->second : dtype;
}

Tensor Node::operator[](size_t i) const {
  return has(i) ? inputs_[i]->On(device_, dtype(i)) : Tensor();
}

std::vector<Tensor> Node::inputs() const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

std::vector<double> Node::Numbers(size_t i) const {
  std::vector<double> numbers;
  if (!has(i)) return numbers;
  ForEachElement(*inputs_[i],
                 [&](auto element) { numbers.push_back(static_cast<double>(element)); });
  return numbers;
}

Ints Node::Integers(size_t i) const {
  Ints integers;
  if (!has(i)) return integers;
  ForEachElement(*inputs_[i], [&](auto element) {
    constexpr long double kBound = 0x1p57L;
    const auto exact = static_cast<long double>(element);
    integers.push_back(IsNan(exact) ? 0 : static_cast<int64_t>(std::clamp(exact, -kBound, kBound)));
  });
  return integers;
}

absl::Status Node::CheckOneElement(size_t i) const {
  if (!has(i) || shape(i).num_elements() == 1) return absl::OkStatus();
  return Invalid("input ", i, " has the shape ", shape(i).ToString(), ". Give it one number.");
}

absl::StatusOr<double> Node::Number(size_t i, double otherwise) const {
  TESSERA_RETURN_IF_ERROR(CheckOneElement(i));
  return has(i) ? Numbers(i)[0] : otherwise;
}

absl::StatusOr<int64_t> Node::Integer(size_t i, int64_t otherwise) const {
  TESSERA_RETURN_IF_ERROR(CheckOneElement(i));
  return has(i) ? Integers(i)[0] : otherwise;
}

bool Node::Flag(std::string_view name, bool otherwise) const {
  return Int(name, otherwise ? 1 : 0) != 0;
}

absl::StatusOr<int> Node::Axis(int64_t otherwise) const {
  return CheckAxis(Int("axis", otherwise), rank());
}

const std::map<std::string_view, Operator>& AllOperators() {
  using Table = std::map<std::string_view, Operator>;
  static constinit MadeOnce<const Table> table;
  return table.Get([] {
    auto* all = new Table;
    for (const auto family :
         {AttentionOperators, ElementwiseOperators, IndexingOperators, LinearOperators,
          NormOperators, QuantizedOperators, RecurrentOperators, ReductionOperators,
          SamplingOperators, SelectionOperators, ShapeOperators, StructuralOperators,
          WindowOperators}) {
      for (const Operator& op : family()) all->emplace(op.name, op);
    }
    return all;
  });
}

}  // namespace tessera::internal::onnx
