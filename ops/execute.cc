// Calling an op by name, with TensorFlow's arguments.
#include <algorithm>

#include "tessera/base/suggest.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera {
namespace internal {
namespace {

using Operands = absl::InlinedVector<const Tensor*, 4>;

// In the order of Attrs::Kind.
constexpr const char* kKindNames[] = {"a bool", "an integer", "a number",         "a dtype",
                                      "Ints",   "a string",   "a list of numbers"};
static_assert(std::size(kKindNames) == std::variant_size_v<Attrs::Value>);

bool IsInput(const OpDef& op, const AttrDef& attr) {
  return std::ranges::count(TraitsOf(op).attr_inputs, attr.name, &AttrInput::attr) > 0;
}

// Converts an integer, or a list of integers, where the attr expects floating-point numbers.
Attrs::Value Widened(const Attrs::Value& value, Attrs::Kind wanted) {
  if (const auto* number = std::get_if<int64_t>(&value); number && wanted == Attrs::Kind::kFloat) {
    return static_cast<double>(*number);
  }
  if (const auto* list = std::get_if<Ints>(&value); list && wanted == Attrs::Kind::kFloats) {
    return std::vector<double>(list->begin(), list->end());
  }
  return value;
}

absl::StatusOr<Attrs> CheckAttrs(const OpDef& op, const Attrs& given) {
  Attrs checked;
  for (const auto& [name, value] : given.entries()) {
    const auto attr = std::ranges::find(op.attrs, name, &AttrDef::name);
    if (attr == op.attrs.end() || IsInput(op, *attr)) {
      std::vector<std::string> names;
      for (const AttrDef& known : op.attrs) {
        if (!IsInput(op, known)) names.emplace_back(known.name);
      }
      return Invalid("it has no attr ", Quoted(name), ". ", Suggest(name, names));
    }
    Attrs::Value widened = Widened(value, attr->kind);
    if (widened.index() != static_cast<size_t>(attr->kind)) {
      return Invalid("the attr ", name, " is ", kKindNames[value.index()], ". Give ",
                     kKindNames[static_cast<int>(attr->kind)], ".");
    }
    // As with Attrs::Find, the first of several with one name counts.
    if (std::ranges::count(checked.entries(), name, &Attrs::Entry::name) == 0) {
      checked.Set(name, std::move(widened));
    }
  }
  for (const AttrDef& attr : op.attrs) {
    if (attr.required && !IsInput(op, attr) &&
        std::ranges::count(checked.entries(), attr.name, &Attrs::Entry::name) == 0) {
      return Invalid("the attr ", attr.name, " is missing. Give it ",
                     kKindNames[static_cast<int>(attr.kind)], ".");
    }
  }
  return checked;
}

// Rejects a dtype that was added after the first release, unless the app's OpDef lists it. The
// app's kernel may have been written before that dtype existed.
absl::Status CheckNewerDTypes(const OpDef& op, Inputs inputs, const Attrs& attrs) {
  const auto check = [&](DType dtype) {
    if (!IsKnown(dtype) || (kAllTypes | op.dtypes).contains(dtype)) return absl::OkStatus();
    return Invalid("it does not take ", DTypeName(dtype), ". Cast to one of ", op.dtypes.ToString(),
                   ", or add that type to its OpDef's dtypes.");
  };
  for (const Tensor* input : inputs) TESSERA_RETURN_IF_ERROR(check(input->dtype()));
  for (const auto& [name, value] : attrs.entries()) {
    if (const DType* dtype = std::get_if<DType>(&value)) TESSERA_RETURN_IF_ERROR(check(*dtype));
  }
  return absl::OkStatus();
}

absl::Status CheckForm(const AttrInput& input, const Shape& shape) {
  using enum AttrInput::Form;
  const char* wanted = nullptr;
  if (input.form == kScalar && shape.rank() != 0) wanted = "a scalar";
  if (input.form == kOneElement && shape.num_elements() != 1) wanted = "one number";
  if (input.form == kVector && shape.rank() != 1) wanted = "a vector";
  if (shape.num_elements() > 1024) wanted = "a short vector";
  if (wanted == nullptr) return absl::OkStatus();
  return Invalid(input.attr, " has the shape ", shape.ToString(), ". Give ", wanted, ".");
}

// Sets an attr from the values of the input tensor that supplies it. A kFloat attr also sets
// "dtype", and is stored as an integer if the tensor has an integer dtype.
absl::Status ReadAttr(const AttrDef& attr, const Tensor& tensor, Attrs& attrs) {
  const DType dtype = tensor.dtype();
  const DType wanted = attr.kind == Attrs::Kind::kFloat ? attrs.Get<DType>("dtype", dtype)
                       : kIndexTypes.contains(dtype)    ? dtype
                                                        : DType::kInt64;
  if (dtype != wanted) {
    return Invalid(attr.name, " is ", DTypeName(dtype), ". Cast it to ", DTypeName(wanted), ".");
  }
  if (attr.kind == Attrs::Kind::kFloat) attrs.Set("dtype", dtype);
  absl::Status status;
  VisitDType<kEveryType>(dtype, [&]<typename T>(T) {
    const absl::StatusOr<std::vector<T>> values = tensor.ToVector<T>();
    status = values.status();
    if (!status.ok()) return;
    if constexpr (!std::is_integral_v<T>) {
      attrs.Set(attr.name, static_cast<double>(values->front()));
    } else if (attr.kind == Attrs::Kind::kInts) {
      attrs.Set(attr.name, Ints(values->begin(), values->end()));
    } else {
      attrs.Set(attr.name, static_cast<int64_t>(values->front()));
    }
  });
  return status;
}

// Some inputs supply attrs, such as Reshape's shape. Reads those into `attrs`, and removes them
// from `inputs`.
absl::Status MoveInputsToAttrs(const OpDef& op, Operands& inputs, Attrs& attrs) {
  const int64_t count = std::ssize(inputs);
  const int64_t as_attrs = std::ssize(TraitsOf(op).attr_inputs);
  if (count < op.min_inputs + as_attrs || count > op.max_inputs + as_attrs) {
    const bool few = count < op.min_inputs + as_attrs;
    return Invalid("it got ", count, " inputs. Give it ", few ? "at least " : "at most ",
                   (few ? op.min_inputs : op.max_inputs) + as_attrs, ".");
  }
  for (const AttrInput& input : TraitsOf(op).attr_inputs) {
    const int64_t position = input.position < 0 ? input.position + count : input.position;
    const Tensor& tensor = *std::exchange(inputs[position], nullptr);
    TESSERA_RETURN_IF_ERROR(tensor.status());
    TESSERA_RETURN_IF_ERROR(CheckForm(input, tensor.shape()));
    TESSERA_RETURN_IF_ERROR(
        ReadAttr(*std::ranges::find(op.attrs, input.attr, &AttrDef::name), tensor, attrs));
  }
  inputs.erase(std::remove(inputs.begin(), inputs.end(), nullptr), inputs.end());
  return absl::OkStatus();
}

absl::StatusOr<Outputs> RunComposite(const OpDef& op, const Operands& inputs, const Attrs& attrs) {
  std::vector<Tensor> tensors;
  for (const Tensor* input : inputs) {
    TESSERA_RETURN_IF_ERROR(input->status());
    tensors.push_back(*input);
  }
  TESSERA_RETURN_IF_ERROR(CheckDType(tensors[op.typed_input], op.dtypes));
  return op.traits->expand(tensors, attrs);
}

absl::StatusOr<Outputs> CheckAndRun(const OpDef& op, const Operands& inputs, const Attrs& given) {
  TESSERA_ASSIGN_OR_RETURN(Attrs attrs, CheckAttrs(op, given));
  Operands operands = inputs;
  TESSERA_RETURN_IF_ERROR(MoveInputsToAttrs(op, operands, attrs));
  if (TraitsOf(op).expand != nullptr) return RunComposite(op, operands, attrs);
  // If every input has become an attr, the op is placed by the devices of those inputs.
  const RunOptions options = {.target = operands.empty() ? DeviceFor(inputs) : nullptr};
  if (op.traits != nullptr) return RunAll(op, operands, *op.traits->parse(attrs), options);
  TESSERA_RETURN_IF_ERROR(CheckNewerDTypes(op, operands, attrs));
  return RunAll(op, operands, AttrParams(std::move(attrs)), options);
}

}  // namespace
}  // namespace internal

std::vector<Tensor> Execute(std::string_view name, absl::Span<const Tensor> inputs,
                            const Attrs& attrs) {
  const internal::Operands given = internal::Pointers(inputs);
  const absl::StatusOr<const OpDef*> op = internal::OpRegistry::Global().Find(name);
  if (!op.ok()) return {internal::Reject("Execute", given, op.status())};
  absl::StatusOr<internal::Outputs> outputs = internal::CheckAndRun(**op, given, attrs);
  if (!outputs.ok()) {
    outputs = internal::Reject(**op, given, internal::AttrParams(attrs), outputs.status());
  }
  return {std::move_iterator(outputs->begin()), std::move_iterator(outputs->end())};
}

}  // namespace tessera
