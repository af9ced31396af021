#include "tessera/io/onnx/importer.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tessera/base/suggest.h"
#include "tessera/io/onnx/model_file.h"
#include "tessera/io/onnx/node_order.h"

namespace tessera::internal::onnx {
namespace {

// Inlining functions that call each other can produce more nodes than fit in memory, so the
// importer estimates the size of what it adds, and stops at this limit.
constexpr int64_t kMaxInlinedBytes = int64_t{64} << 20;
constexpr int64_t kBytesOfStep = 256;
constexpr int kDeepestNesting = 64;

// The file's code for each AttributeRule::Kind.
constexpr int kAttributeCodes[] = {2, 1, 7, 3, 2, 4, 5, 8};

using GivenAttributes = std::map<std::string_view, const file::Attribute*>;
using OperatorSets = google::protobuf::RepeatedPtrField<file::OperatorSet>;

bool IsDefaultDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::optional<int64_t> DefaultOpset(const OperatorSets& sets) {
  for (const file::OperatorSet& set : sets) {
    if (IsDefaultDomain(set.domain())) return set.version();
  }
  return std::nullopt;
}

// Formats a name from the file for a message: unquoted, unless it is empty or Quoted alters it.
std::string Printable(std::string_view name) {
  const std::string quoted = Quoted(name);
  return quoted.size() == name.size() + 2 && !name.empty() ? std::string(name) : quoted;
}

// Many exporters give their nodes no names.
std::string NameOf(const file::Node& node) {
  const bool is_named = !node.name().empty() || node.output_size() == 0;
  return is_named ? Quoted(node.name()) : "that gives " + Quoted(node.output(0));
}

// The value names that are defined in one graph, or in one call of a function.
struct NameScope {
  std::optional<Slot> Find(std::string_view name) const {
    if (const auto found = slots.find(name); found != slots.end()) return found->second;
    return outer == nullptr ? std::nullopt : outer->Find(name);
  }

  std::optional<int64_t> opset{};
  const GivenAttributes* arguments = nullptr;  // Within a function, the attributes of the call.
  int depth = 0;
  const NameScope* outer = nullptr;
  absl::flat_hash_map<std::string_view, Slot> slots{};
};

class Importer {
 public:
  explicit Importer(ModelFile& file) : file_(file) {
    for (const file::Function& function : file.model().functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  absl::Status Check() {
    const file::Graph& graph = file_.model().graph();
    NameScope scope = {.opset = DefaultOpset(file_.model().opset_import())};
    TESSERA_RETURN_IF_ERROR(AddInitializers(graph, scope));
    for (const file::ValueInfo& input : graph.input()) {
      // Old files list their weights among the inputs.
      if (scope.slots.contains(input.name())) continue;
      program_.inputs.push_back(Describe(input));
      program_.input_slots.push_back(scope.slots[input.name()] = slot_count_++);
    }
    TESSERA_RETURN_IF_ERROR(AddBody(graph, scope, program_.main));
    for (const file::ValueInfo& output : graph.output()) {
      program_.outputs.push_back(Describe(output));
    }
    if (program_.outputs.empty()) return Damaged("the graph has no outputs");
    if (missing_.empty()) return absl::OkStatus();
    std::vector<std::string> lists;
    lists.reserve(missing_.size());
    for (const auto& [kind, names] : missing_) {
      lists.push_back(absl::StrCat(kind, ": ", absl::StrJoin(names, ", ")));
    }
    return Error(absl::StatusCode::kUnimplemented, "it needs what tessera lacks. ",
                 absl::StrJoin(lists, ". "),
                 ". Export it without those; docs/onnx.md lists what is supported.");
  }

  absl::StatusOr<Program> Load(Device& device, std::optional<DType> narrow) && {
    if (narrow && program_.is_quantized) {
      return Invalid("it is quantized, and a 16-bit type would spoil its scales. Give no dtype.");
    }
    const std::vector<bool> is_used = FindLastUses(program_.main, slot_count_);
    program_.constants.resize(slot_count_);
    std::erase_if(stored_, [&](const auto& entry) { return !is_used[entry.first]; });
    for (const auto& [slot, stored] : stored_) {
      absl::StatusOr<Value> value = stored.Load(device, narrow);
      if (absl::IsResourceExhausted(value.status())) {
        return Exhausted("its weights take ", FormatBytes(WeightBytes(narrow)),
                         " in all, and a call needs more. Give it a larger slice. ",
                         value.status().message());
      }
      TESSERA_ASSIGN_OR_RETURN(program_.constants[slot], std::move(value));
    }
    return std::move(program_);
  }

 private:
  int64_t WeightBytes(std::optional<DType> narrow) const {
    int64_t bytes = 0;
    for (const auto& [slot, stored] : stored_) {
      const DType dtype = narrow && stored.dtype == DType::kFloat32 ? *narrow : stored.dtype;
      bytes += stored.shape.num_elements() * static_cast<int64_t>(SizeOf(dtype));
    }
    return bytes;
  }

  std::optional<DType> TypeOf(int64_t code) {
    const std::optional<DType> dtype = DTypeOfCode(code);
    if (!dtype) missing_["Types"].insert(NameOfCode(code));
    return dtype;
  }

  OnnxValueInfo Describe(const file::ValueInfo& value) {
    OnnxValueInfo info = {.name = value.name()};
    if (!value.type().has_tensor_type()) {
      missing_["Inputs or outputs that are no tensors"].insert(Printable(value.name()));
      return info;
    }
    const file::ValueInfo::TensorType& type = value.type().tensor_type();
    info.dtype = TypeOf(type.elem_type()).value_or(info.dtype);
    if (!type.has_shape()) return info;
    if (type.shape().dim_size() > Shape::kMaxRank) {
      missing_["Ranks above 8"].insert(Printable(value.name()));
    }
    std::vector<OnnxValueInfo::Axis>& axes = info.shape.emplace();
    for (const file::ValueInfo::Axis& axis : type.shape().dim()) {
      const bool is_fixed = axis.has_dim_value() && axis.dim_value() >= 0;
      axes.push_back({is_fixed ? axis.dim_value() : -1, axis.dim_param()});
    }
    return info;
  }

  absl::StatusOr<Slot> AddTensor(const file::Tensor& tensor) {
    const auto [known, is_new] = tensor_slots_.emplace(&tensor, slot_count_);
    if (!is_new) return known->second;
    if (const std::optional<DType> dtype = TypeOf(tensor.data_type())) {
      TESSERA_ASSIGN_OR_RETURN(
          stored_[slot_count_],
          At(absl::StrCat("the tensor ", Quoted(tensor.name())), file_.Locate(tensor, *dtype)));
    }
    return slot_count_++;
  }

  template <typename T>
  Slot AddNumbers(const T* numbers, const Shape& shape) {
    const std::string_view bytes(reinterpret_cast<const char*>(numbers),
                                 shape.num_elements() * sizeof(T));
    stored_[slot_count_] = {*kDTypeOf<T>, shape, absl::Cord(bytes)};
    return slot_count_++;
  }

  absl::StatusOr<Slot> AddConstant(const GivenAttributes& given) {
    if (given.size() != 1) return Damaged("it has ", given.size(), " values");
    const auto& [name, value] = *given.begin();
    const float number = value->f();
    const int64_t integer = value->i();
    if (name == "value") return AddTensor(value->t());
    if (name == "value_float") return AddNumbers(&number, {});
    if (name == "value_int") return AddNumbers(&integer, {});
    if (name == "value_floats") return AddNumbers(value->floats().data(), {value->floats_size()});
    if (name == "value_ints") return AddNumbers(value->ints().data(), {value->ints_size()});
    missing_["Attributes"].insert("Constant." + Printable(name));
    return slot_count_++;
  }

  absl::Status AddInitializers(const file::Graph& graph, NameScope& scope) {
    if (graph.sparse_initializer_size() > 0) {
      return Error(absl::StatusCode::kUnimplemented, "it has sparse weights. Save them as dense.");
    }
    for (const file::Tensor& tensor : graph.initializer()) {
      TESSERA_RETURN_IF_ERROR(ChargeImportBudget(kBytesOfStep));
      TESSERA_ASSIGN_OR_RETURN(scope.slots[tensor.name()], AddTensor(tensor));
    }
    return absl::OkStatus();
  }

  static absl::StatusOr<Slot> Require(const NameScope& scope, std::string_view name) {
    const std::optional<Slot> slot = scope.Find(name);
    if (slot) return *slot;
    return Damaged("nothing gives ", Quoted(name));
  }

  absl::Status AddBody(const file::Graph& graph, NameScope& scope, Block& block) {
    TESSERA_RETURN_IF_ERROR(AddNodes(graph.node(), scope, block));
    for (const file::ValueInfo& output : graph.output()) {
      TESSERA_ASSIGN_OR_RETURN(block.outputs.emplace_back(), Require(scope, output.name()));
      if (block.outputs.back() == kAbsent) return Damaged(Quoted(output.name()), " has no value");
    }
    return absl::OkStatus();
  }

  absl::Status AddSubgraph(const file::Graph& graph, const NameScope& outer, Block& block) {
    NameScope scope = {outer.opset, outer.arguments, outer.depth + 1, &outer};
    TESSERA_RETURN_IF_ERROR(
        ChargeImportBudget(kBytesOfStep * (1 + graph.input_size() + graph.output_size())));
    for (const file::ValueInfo& input : graph.input()) scope.slots[input.name()] = slot_count_++;
    TESSERA_RETURN_IF_ERROR(AddInitializers(graph, scope));
    return AddBody(graph, scope, block);
  }

  absl::Status ChargeImportBudget(int64_t bytes) {
    charged_bytes_ += bytes;
    if (charged_bytes_ <= kMaxInlinedBytes) return absl::OkStatus();
    return Exhausted("with its functions inlined, it has over 200,000 nodes. Split the model.");
  }

  absl::Status AddNodes(const NodeList& nodes, NameScope& scope, Block& block) {
    if (scope.depth > kDeepestNesting) {
      return Damaged("its functions call themselves, or nest over ", kDeepestNesting, " deep");
    }
    TESSERA_ASSIGN_OR_RETURN(const std::vector<const file::Node*> order, TopologicalOrder(nodes));
    for (const file::Node* node : order) TESSERA_RETURN_IF_ERROR(AddNode(*node, scope, block));
    return absl::OkStatus();
  }

  // Within a function, an attribute may refer to an attribute of the call. If the call does not
  // have that one, the attribute is left out.
  absl::StatusOr<GivenAttributes> AttributesOf(const file::Node& node, const NameScope& scope) {
    GivenAttributes given;
    for (const file::Attribute& attribute : node.attribute()) {
      const file::Attribute* value = &attribute;
      if (!attribute.ref_attr_name().empty()) {
        const bool is_given =
            scope.arguments != nullptr && scope.arguments->contains(attribute.ref_attr_name());
        value = is_given ? scope.arguments->at(attribute.ref_attr_name()) : &attribute;
        if (is_given) given[attribute.name()] = value;
      } else {
        given[attribute.name()] = value;
      }
      const int64_t numbers =
          int64_t{1} + value->ints_size() + value->floats_size() + value->strings_size();
      TESSERA_RETURN_IF_ERROR(ChargeImportBudget(8 * numbers + std::ssize(value->s())));
    }
    return given;
  }

  absl::Status AddNode(const file::Node& node, NameScope& scope, Block& block) {
    const int64_t edges = int64_t{node.input_size()} + node.output_size();
    TESSERA_RETURN_IF_ERROR(ChargeImportBudget(kBytesOfStep + 8 * edges));
    TESSERA_ASSIGN_OR_RETURN(const GivenAttributes given, AttributesOf(node, scope));
    std::vector<Slot> inputs(node.input_size(), kAbsent);
    for (int i = 0; i < node.input_size(); ++i) {
      if (node.input(i).empty()) continue;
      TESSERA_ASSIGN_OR_RETURN(inputs[i], Require(scope, node.input(i)));
    }
    const auto function = functions_.find({node.domain(), node.op_type(), node.overload()});
    std::vector<Slot> outputs;
    if (function != functions_.end()) {
      TESSERA_ASSIGN_OR_RETURN(outputs, Inline(*function->second, inputs, given, scope, block));
    } else if (const Operator* op = FindOperator(node, scope)) {
      Step step = {.op = op, .name = NameOf(node), .inputs = std::move(inputs)};
      TESSERA_ASSIGN_OR_RETURN(outputs, AddStep(node, std::move(step), given, scope, block));
    } else {
      TESSERA_ASSIGN_OR_RETURN(outputs, CheckSubgraphs(node, scope));
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      if (i >= std::ssize(outputs)) return Damaged("nothing gives ", Quoted(node.output(i)));
      if (!scope.slots.emplace(node.output(i), outputs[i]).second) {
        return Damaged("a node gives ", Quoted(node.output(i)), ", which is a weight or an input");
      }
    }
    return absl::OkStatus();
  }

  // Returns null, and records the reason in `missing_`, if tessera does not support the operator.
  const Operator* FindOperator(const file::Node& node, const NameScope& scope) {
    const bool is_standard = IsDefaultDomain(node.domain());
    const auto found = AllOperators().find(node.op_type());
    const int64_t opset = scope.opset.value_or(0);
    if (!is_standard || found == AllOperators().end()) {
      missing_["Operators"].insert(
          Printable(is_standard ? node.op_type() : node.domain() + "." + node.op_type()));
    } else if (opset < 1 || opset > kNewestOpset) {
      missing_["Opsets"].insert(scope.opset ? absl::StrCat(opset) : "none, as if it was cut short");
    } else if (opset < found->second.since) {
      missing_["Operators"].insert(absl::StrCat(node.op_type(), " of opset ", opset));
    } else {
      return &found->second;
    }
    return nullptr;
  }

  // Imports the subgraphs of an unsupported operator only so that the error also lists what they
  // need. Returns placeholder slots for the node's outputs.
  absl::StatusOr<std::vector<Slot>> CheckSubgraphs(const file::Node& node, const NameScope& scope) {
    for (const file::Attribute& attribute : node.attribute()) {
      Block unused;
      if (attribute.has_g()) TESSERA_RETURN_IF_ERROR(AddSubgraph(attribute.g(), scope, unused));
    }
    return std::vector<Slot>(node.output_size(), slot_count_++);
  }

  absl::StatusOr<std::vector<Slot>> Inline(const file::Function& function,
                                           const std::vector<Slot>& inputs, GivenAttributes given,
                                           const NameScope& caller, Block& block) {
    TESSERA_RETURN_IF_ERROR(
        ChargeImportBudget(int64_t{32} * (function.input_size() + function.output_size() +
                                          function.default_attribute_size())));
    for (const file::Attribute& fallback : function.default_attribute()) {
      given.emplace(fallback.name(), &fallback);
    }
    const std::optional<int64_t> opset = DefaultOpset(function.opset_import());
    NameScope scope = {opset ? opset : caller.opset, &given, caller.depth + 1};
    for (int i = 0; i < function.input_size(); ++i) {
      scope.slots[function.input(i)] = i < std::ssize(inputs) ? inputs[i] : kAbsent;
    }
    TESSERA_RETURN_IF_ERROR(AddNodes(function.node(), scope, block));
    std::vector<Slot> outputs;
    for (const std::string& name : function.output()) {
      TESSERA_ASSIGN_OR_RETURN(outputs.emplace_back(), Require(scope, name));
    }
    return outputs;
  }

  static absl::Status CheckArity(const file::Node& node, Step& step) {
    const Operator::Arity arity = step.op->inputs;
    while (!step.inputs.empty() && step.inputs.back() == kAbsent) step.inputs.pop_back();
    const int64_t count = std::ssize(step.inputs);
    const int64_t needed =
        arity.most == Operator::kMany ? count : std::min<int64_t>(count, arity.least);
    if (count < arity.least || count > arity.most || node.output_size() == 0 ||
        std::count(step.inputs.begin(), step.inputs.begin() + needed, kAbsent) > 0) {
      return Damaged("the ", step.op->name, " node ", step.name, " has the wrong number of inputs ",
                     "or outputs");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Slot>> AddStep(const file::Node& node, Step step,
                                            const GivenAttributes& given, const NameScope& scope,
                                            Block& block) {
    const Operator& op = *step.op;
    TESSERA_RETURN_IF_ERROR(CheckArity(node, step));
    if (op.name == "Identity") return step.inputs;
    if (op.name == "Constant") {
      TESSERA_ASSIGN_OR_RETURN(const Slot slot,
                               At("the Constant " + step.name, AddConstant(given)));
      return std::vector{slot};
    }
    for (const auto& [name, value] : given) {
      if (std::ranges::count(op.attributes, name, &AttributeRule::name) > 0) continue;
      missing_["Attributes"].insert(absl::StrCat(op.name, ".", Printable(name)));
    }
    for (const AttributeRule& rule : op.attributes) {
      const auto found = given.find(rule.name);
      TESSERA_RETURN_IF_ERROR(
          AddAttribute(rule, found == given.end() ? nullptr : found->second, scope, step));
    }
    step.form.opset = scope.opset.value_or(0);
    for (const std::string& name : node.output()) {
      step.form.outputs.push_back(!name.empty());
      step.outputs.push_back(name.empty() ? kAbsent : slot_count_++);
      if (!name.empty() && std::ssize(step.outputs) > op.most_outputs) {
        missing_["Operators"].insert(
            absl::StrCat(op.name, " with over ", op.most_outputs, " outputs"));
      }
    }
    for (const Block& branch : step.branches) {
      if (branch.outputs.size() == step.outputs.size()) continue;
      return Damaged("the If node ", step.name, " and a branch differ in their outputs");
    }
    program_.is_quantized = program_.is_quantized || op.is_quantized;
    return block.steps.emplace_back(std::move(step)).outputs;
  }

  // `given` is null if the node does not have the attribute.
  absl::Status AddAttribute(const AttributeRule& rule, const file::Attribute* given,
                            const NameScope& scope, Step& step) {
    using enum AttributeRule::Kind;
    const auto wrong = [&](std::string_view what) {
      return Damaged("the attribute ", rule.name, " of the ", step.op->name, " node ", step.name,
                     " is ", what);
    };
    Attributes& attributes = step.form.attributes;
    const std::vector<std::string> choices = absl::StrSplit(rule.choices, '|', absl::SkipEmpty());
    const auto check_choice = [&](const std::string& value) {
      if (choices.empty() || std::ranges::count(choices, value) > 0) return;
      missing_["Attributes"].insert(
          absl::StrCat(step.op->name, ".", rule.name, "=", Printable(value)));
    };
    if (!choices.empty() && rule.kind != kInt) attributes[rule.name] = choices[0];
    if (given == nullptr) return rule.is_required ? wrong("missing") : absl::OkStatus();
    if (given->type() != kAttributeCodes[static_cast<int>(rule.kind)]) {
      return wrong("of another type");
    }
    const auto fits = [](int64_t number) { return std::in_range<int32_t>(number); };
    if (!std::ranges::all_of(given->ints(), fits)) return wrong("too large");
    switch (rule.kind) {
      case kInt:
        // Only bounds, such as the end of a Shape, are ever larger, and those are clamped anyway.
        attributes[rule.name] = std::clamp<int64_t>(given->i(), -INT32_MAX, INT32_MAX);
        check_choice(absl::StrCat(given->i()));
        break;
      case kFloat:
        attributes[rule.name] = double{given->f()};
        break;
      case kInts:
        attributes[rule.name] = Ints(given->ints().begin(), given->ints().end());
        break;
      case kText:
      case kTexts: {
        const std::string text =
            rule.kind == kText ? given->s() : absl::StrJoin(given->strings(), ",");
        check_choice(text);
        attributes[rule.name] = text;
        break;
      }
      case kType:
        // For an optional type attribute, 0 selects the default.
        if (given->i() == 0 && !rule.is_required) break;
        attributes[rule.name] = TypeOf(given->i()).value_or(DType::kFloat32);
        break;
      case kTensor: {
        TESSERA_ASSIGN_OR_RETURN(step.inputs.emplace_back(), AddTensor(given->t()));
        break;
      }
      case kGraph:
        if (given->g().input_size() > 0) return wrong("a branch with inputs");
        return AddSubgraph(given->g(), scope, step.branches.emplace_back());
    }
    return absl::OkStatus();
  }

  ModelFile& file_;
  // By domain, name and overload.
  std::map<std::array<std::string_view, 3>, const file::Function*> functions_;
  Program program_;
  Slot slot_count_ = 0;
  std::map<const file::Tensor*, Slot> tensor_slots_;
  std::map<Slot, StoredValue> stored_;
  std::map<std::string_view, std::set<std::string>> missing_;
  int64_t charged_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Program> Import(const std::string& path, Device& device,
                               std::optional<DType> narrow) {
  TESSERA_ASSIGN_OR_RETURN(const std::unique_ptr<ModelFile> file, ModelFile::Open(path));
  Importer importer(*file);
  TESSERA_RETURN_IF_ERROR(importer.Check());
  return std::move(importer).Load(device, narrow);
}

}  // namespace tessera::internal::onnx
