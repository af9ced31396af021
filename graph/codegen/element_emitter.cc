#include "tessera/graph/codegen/element_emitter.h"

#include <algorithm>
#include <cfloat>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/pooling/kernels.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

std::string ReductionText(const Node& node, int threads, const std::string& pack,
                          const std::string& count, int64_t length) {
  if (node.Is("Sum") || node.Is("Mean")) {
    return absl::StrCat("RowSum<", threads, ">(", pack, ", ", count, ", ",
                        SizeText(node.Is("Mean") ? length : 1), ")");
  }
  return absl::StrCat("RowExtreme<", threads, node.Is("Min") ? ", false>(" : ", true>(", pack, ", ",
                      count, ")");
}

}  // namespace

int64_t PackWidthFor(const Graph& graph, const FusionGroup& group, int64_t length) {
  size_t narrowest = 8;
  for (const auto& [id, node] : group.computed) {
    const DType dtype = graph.values[id].dtype;
    if (dtype != DType::kBool) narrowest = std::min(narrowest, std::max<size_t>(2, SizeOf(dtype)));
  }
  auto width = static_cast<int64_t>(16 / narrowest);
  while (length % width != 0) width /= 2;
  return width;
}

std::string ElementEmitter::Element(ValueId id, const Index& at) {
  const std::pair key(id, at.ToString());
  if (const auto known = elements_.find(key); known != elements_.end()) return known->second;
  const auto made = group_.computed.find(id);
  std::string element =
      made == group_.computed.end() ? LoadElement(id, at) : Compute(*made->second, id, at);
  elements_[key] = element;
  return element;
}

std::string ElementEmitter::PackOf(ValueId id, const std::vector<Index>& positions) {
  std::vector<std::string> elements;
  elements.reserve(positions.size());
  for (const Index& at : positions) elements.push_back(Element(id, at));
  return code_.Compute(absl::StrCat("Pack<", kernel_.TypeOf(id), ", ", elements.size(), ">{{",
                                    absl::StrJoin(elements, ", "), "}}"));
}

std::string ElementEmitter::Elements(ValueId id, const Index& first, int64_t count) {
  std::vector<Index> positions;
  positions.reserve(count);
  for (int64_t i = 0; i < count; ++i) positions.push_back(first + i);
  return PackOf(id, positions);
}

void ElementEmitter::Provide(ValueId id, const Index& first, int64_t count,
                             const std::string& elements) {
  for (int64_t i = 0; i < count; ++i) {
    elements_[{id, (first + i).ToString()}] = absl::StrCat(elements, "[", i, "]");
  }
}

// Loads the widest aligned pack that is certain to contain the element. Statements removes
// duplicate loads, so neighbouring elements share this one.
std::string ElementEmitter::LoadElement(ValueId id, const Index& at) {
  const TensorView view = kernel_.value(id).view();
  if (view.is_host_scalar) return kernel_.Input(id);
  auto width = static_cast<int64_t>(16 / SizeOf(view.dtype));
  while (view.size() % width != 0 || !at.MovesInStepsOf(width)) width /= 2;
  const int64_t lane = (at.constant() % width + width) % width;
  const std::string pack = code_.Load(
      absl::StrCat("Load<", width, ">(", kernel_.Input(id), " + (", (at + -lane).ToString(), "))"));
  return absl::StrCat(pack, ".at[", lane, "]");
}

std::string ElementEmitter::Compute(const Node& node, ValueId id, const Index& at) {
  const Graph& graph = kernel_.graph();
  if (node.is_view()) return Element(node.inputs[0], at);
  if (const std::string arithmetic = ArithmeticOf(graph, node); !arithmetic.empty()) {
    std::vector<std::string> operands;
    for (const ValueId input : node.inputs) {
      const Walk walk = Broadcasting(graph.values[input].shape, graph.values[id].shape).walk;
      operands.push_back(Element(input, code_.Offset(walk, at)));
    }
    return code_.Compute(absl::StrCat("Apply<", arithmetic, ", ",
                                      kernel_.TypeOf(node.inputs.back()), ">(",
                                      absl::StrJoin(operands, ", "), ")"));
  }
  if (const auto movement = MovementOf(graph, node, id)) {
    return Element(node.inputs[0], code_.Offset(movement->walk, at) + movement->start);
  }
  if (const auto form = RowFormOf(graph, node)) return EmitRowOp(node, *form, at);
  return node.Is("MaxPool") ? EmitMaxPool(node, at) : EmitConcat(node, at);
}

// For ConcatV2 and Pack. To avoid branches, this computes an element of every input that the
// position may fall in, with the position wrapped into that input's range, and selects one.
std::string ElementEmitter::EmitConcat(const Node& node, const Index& at) {
  const Shape& whole = kernel_.value(node.outputs[0]).shape;
  const int64_t rows = whole.Product(0, AxisFromStart(AttrOf<int64_t>(node, "axis"), whole.rank()));
  const auto [row, column] = code_.Divide(at, whole.num_elements() / rows);
  std::string chosen;
  int64_t start = 0;
  for (const ValueId part : node.inputs) {
    const int64_t length = kernel_.value(part).shape.num_elements() / rows;
    if (column.highest() >= start && column.lowest() < start + length) {
      const Index wrapped =
          code_.Divide(column + (length - start % length) % length, length).second;
      const std::string element = Element(part, row * length + wrapped);
      chosen = chosen.empty()
                   ? element
                   : code_.Compute(absl::StrCat(column.ToString(), " < ", SizeText(start), " ? ",
                                                chosen, " : ", element));
    }
    start += length;
  }
  return chosen;
}

std::string ElementEmitter::EmitMaxPool(const Node& node, const Index& at) {
  const Window& window = node.params->As<PoolParams>()->window;
  int64_t stride = window.channels_last != 0 ? window.in_channels : 1;
  auto [rest, channel] = code_.Divide(at, stride);
  std::vector<Index> taps = {channel};
  for (const WindowAxis& axis : {window.axes[2], window.axes[1], window.axes[0]}) {
    const auto [outer, own] = code_.Divide(rest, axis.output);
    std::vector<Index> more;
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const Index read = code_.Clamp(own * axis.stride + (tap - axis.before), axis.input);
      for (const Index& inner : taps) more.push_back(inner + read * stride);
    }
    taps = std::move(more);
    stride *= axis.input;
    rest = outer;
  }
  for (Index& tap : taps) tap = tap + rest * stride;
  return code_.Compute(
      ReductionText(node, 1, PackOf(node.inputs[0], taps), absl::StrCat(taps.size()), 1));
}

std::string ElementEmitter::EmitRowOp(const Node& node, const RowForm& form, const Index& at) {
  const ValueId x = node.inputs[0];
  const auto positions = [&](const Index& row, const std::vector<Index>& columns) {
    std::vector<Index> all;
    all.reserve(columns.size());
    for (const Index& column : columns)
      all.push_back(code_.Offset(form.walk, row * form.length + column));
    return all;
  };
  std::vector<Index> columns;
  if (form.is_window()) {
    for (int64_t i = 0; i < form.length; ++i) columns.emplace_back(i);
    return code_.Compute(ReductionText(node, 1, PackOf(x, positions(at, columns)),
                                       absl::StrCat(form.length), form.length));
  }

  for (const Index& pack : share_.packs) {
    for (int64_t i = 0; i < share_.width; ++i) columns.push_back(pack + i);
  }
  const std::vector<Index> own = positions(share_.row, columns);
  const std::string held = PackOf(x, own);
  const std::string count = absl::StrCat(share_.packs_within, " * ", share_.width);
  if (form.reduces)
    return code_.Compute(ReductionText(node, share_.threads, held, count, form.length));
  std::string call =
      absl::StrCat("Row", node.op->name, "<", share_.threads, ">(", held, ", ", count);
  if (node.Is("LayerNorm")) {
    const std::string scale = PackOf(node.inputs[1], columns);
    const std::string offset = PackOf(node.inputs[2], columns);
    absl::StrAppendFormat(&call, ", %s, %s, %s, %a", scale, offset, SizeText(form.length),
                          std::min(AttrOf<double>(node, "epsilon"), DBL_MAX));
  }
  const std::string row = code_.Compute(call + ")");
  for (size_t i = 0; i < own.size(); ++i) {
    elements_.try_emplace({node.outputs[0], own[i].ToString()}, absl::StrCat(row, ".at[", i, "]"));
  }
  return elements_.at({node.outputs[0], at.ToString()});
}

const RowShare& ElementEmitter::ShareRow(const Index& row, const std::string& thread, int threads,
                                         int64_t width) {
  const int64_t packs = group_.row_length / width;
  share_ = {row, threads, width};
  for (int64_t first = 0; first < packs; first += threads) {
    share_.packs.push_back(code_.Clamp(Index::Variable(thread, threads) + first, packs) * width);
  }
  share_.packs_within = packs % threads == 0
                            ? absl::StrCat(packs / threads)
                            : code_.Load(absl::StrCat(packs / threads, " + (", thread, " < ",
                                                      SizeText(packs % threads), ")"));
  return share_;
}

std::string ElementEmitter::Address(ValueId id, const Index& at) {
  const auto made = group_.computed.find(id);
  if (made == group_.computed.end())
    return absl::StrCat(kernel_.Input(id), " + (", at.ToString(), ")");
  const Node& node = *made->second;
  const std::optional<Movement> movement = MovementOf(kernel_.graph(), node, id);
  return Address(node.inputs[0],
                 movement ? code_.Offset(movement->walk, at) + movement->start : at);
}

ValueId ElementEmitter::ViewSourceOf(ValueId id) const {
  const auto made = group_.computed.find(id);
  const bool is_view = made != group_.computed.end() && made->second->is_view();
  return is_view ? ViewSourceOf(made->second->inputs[0]) : id;
}

void ElementEmitter::StoreOutputs(const Index& first, int64_t count, const std::string& condition) {
  for (const ValueId id : group_.outputs) {
    if (kernel_.value(id).shape.num_elements() != group_.size) continue;
    const std::string pack = Elements(id, first, count);
    code_.Append(absl::StrCat("if (", condition, ") Store(", kernel_.Output(id), " + (",
                              first.ToString(), "), ", pack, ");"));
  }
}

}  // namespace tessera::internal
