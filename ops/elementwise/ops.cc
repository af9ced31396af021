// The OpDefs of the elementwise ops, and their public C++ functions.
#include "tessera/ops/elementwise/ops.h"

#include "absl/strings/str_join.h"
#include "tessera/ops/define.h"
#include "tessera/ops/elementwise/arithmetic.h"
#include "tessera/ops/elementwise/cast.h"
#include "tessera/ops/elementwise/logic.h"
#include "tessera/ops/elementwise/lowering.h"
#include "tessera/ops/elementwise/math.h"
#include "tessera/ops/elementwise/unary.h"
#include "tessera/ops/nn.h"
#include "tessera/ops/registry.h"
#include "tessera/ops/shape_rules.h"
#include "tessera/runtime/execution/aliasing.h"
#include "tessera/runtime/execution/launch.h"
#include "tessera/runtime/execution/placer.h"
#include "tessera/runtime/tensor/tensor_impl.h"

namespace tessera {
namespace internal {
namespace {

template <typename Op>
constexpr bool kIsPredicate = std::is_same_v<typename Op::template Out<float>, bool>;

template <typename Op>
concept HasOneGradient = requires(MapGradient g) { Op::Gradient(g); };
template <typename Op>
concept HasTwoGradients = requires(MapGradient g) { Op::GradientOfA(g); };

absl::Status InferMap(ShapeContext& c, bool is_predicate) {
  const bool selects = c.inputs.size() == 3;
  if (selects && c.input(0).dtype != DType::kBool) {
    return Invalid("the condition is ", DTypeName(c.input(0).dtype),
                   ". Make it bool with a comparison or a Cast.");
  }
  TESSERA_RETURN_IF_ERROR(CheckSameDType(c, selects ? 1 : 0));
  Shape shape = c.input(0).shape;
  for (const TensorView* input : c.inputs.subspan(1)) {
    if (input->shape == shape) continue;
    TESSERA_ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, input->shape));
  }
  return c.AddOutput(is_predicate ? DType::kBool : c.inputs.back()->dtype, shape);
}

// Computes the gradient of a half-precision call in float32. The forward result is recomputed too,
// since the half-precision one may have overflowed or lost precision.
Gradients GradientInFloat32(const OpDef& op, const GradientContext& c) {
  const Tensor operands[] = {Widen(c.inputs.front()),
                             c.inputs.size() > 1 ? Widen(c.inputs.back()) : Tensor()};
  const Tensor* const inputs[] = {&operands[0], &operands[1]};
  const Tensor y = Run(op, {inputs, c.inputs.size()}, NoParams());
  const Tensor dy = Widen(c.dy());
  Gradients gradients =
      op.gradient({{operands, c.inputs.size()}, {&y, 1}, {&dy, 1}, c.needed, c.attrs, c.params});
  for (Tensor& gradient : gradients) {
    if (!gradient.is_null()) gradient = Cast(gradient, c.dy().dtype());
  }
  return gradients;
}

// The op for one of the structs in unary.h, arithmetic.h, logic.h and math.h.
template <typename Op>
struct Elementwise : BuiltInOp {
  static constexpr OpDef kDef = {.name = Op::kName,
                                 .min_inputs = Op::kArity,
                                 .typed_input = Op::kArity == 3 ? 1 : 0,
                                 .dtypes = Op::kDTypes,
                                 .fault_message = Op::kFault,
                                 .works_in_place = true};
  static constexpr OpTraits kTraits = {
      .takes_host_scalars = true,
      .faulting_dtypes = kIntegerTypes,
      .cpu_loop = [](DType input, DType) { return cpu::LoopFor<Op>(input); },
      .is_expensive = Op::kIsExpensive};

  static absl::Status Infer(ShapeContext& c, Params) { return InferMap(c, kIsPredicate<Op>); }
  static absl::Status Run(auto target, const KernelContext& c, Params) {
    return Map<Op>(target, c);
  }
  static hlo::Value Lower(const Lowering& c, Params) {
    const auto x = [&](size_t i) { return hlo::Widen(c.input(i)); };
    if constexpr (Op::kArity == 1) {
      return Op::Lower(x(0));
    } else if constexpr (Op::kArity == 3) {
      return Op::Lower(x(0), x(1), x(2));
    } else if constexpr (Op::kFault.empty()) {
      return Op::Lower(x(0), x(1));
    } else {
      return Op::Lower(x(0), x(1), c);
    }
  }
  static Gradients Gradient(const GradientContext& c, Params)
    requires HasOneGradient<Op> || HasTwoGradients<Op>
  {
    if constexpr (Op::kWidensGradient) {
      if (IsHalf(c.dy().dtype())) return GradientInFloat32(kOp<Elementwise>, c);
    }
    const size_t b = c.inputs.size() - 1;
    const size_t a = b == 0 ? 0 : b - 1;
    const MapGradient g = {c.inputs[0], c.inputs[a], c.inputs[b], c.outputs[0], c.dy()};
    Gradients gradients(c.inputs.size());
    if constexpr (HasOneGradient<Op>) {
      gradients[0] = Op::Gradient(g);
    } else {
      if (c.needed[a]) gradients[a] = SumToShape(Op::GradientOfA(g), g.a.shape());
      if (c.needed[b]) gradients[b] = SumToShape(Op::GradientOfB(g), g.b.shape());
    }
    return gradients;
  }
};

struct BiasAddOp : Elementwise<AddOp> {
  static constexpr OpDef kDef = {
      .name = "BiasAdd", .min_inputs = 2, .dtypes = AddOp::kDTypes, .works_in_place = true};

  static absl::Status Infer(ShapeContext& c, Params) {
    const Shape& x = c.input(0).shape;
    if (x.rank() < 2 || c.input(1).shape != Shape{x[-1]}) {
      return Invalid("the bias does not match. Give a tensor of rank 2 or more, and a vector as ",
                     "long as its last axis.");
    }
    return InferMap(c, false);
  }
};

struct AnyCastOp : BuiltInOp {
  struct Params {
    DType dtype;
  };
  static constexpr AttrDef kAttrs[] = {{"DstT", AttrKind::kDType, true}};
  static constexpr OpDef kDef = {.name = "Cast", .attrs = kAttrs, .dtypes = kEveryType};
  static constexpr OpTraits kTraits = {.cpu_loop = [](DType input, DType output) {
    cpu::MapLoop loop = nullptr;
    VisitDType<kEveryType>(output, [&]<typename T>(T) { loop = cpu::LoopFor<CastOp<T>>(input); });
    return loop;
  }};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    return c.AddOutput(p.dtype, c.input(0).shape);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    absl::Status status;
    VisitDType<kEveryType>(p.dtype, [&]<typename T>(T) { status = Map<CastOp<T>>(target, c); });
    return status;
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::CastTo(c.input(0), p.dtype);
  }
  static Gradients Gradient(const GradientContext& c, const Params&) {
    return {Cast(c.dy(), c.inputs[0].dtype())};
  }
};

struct FusedMapParams final : Params {
  explicit FusedMapParams(MapProgram steps) : program(std::move(steps)) {}

  std::shared_ptr<const Params> Clone() const override {
    return std::make_shared<FusedMapParams>(program);
  }
  std::string ToString(const OpDef&) const override {
    return absl::StrJoin(program.steps, " ", [](std::string* out, const MapProgram::Step& step) {
      out->append(step.name);
    });
  }

  MapProgram program;
};

// The fused op appears only in compiled graphs, whose shapes are known, so it has no shape rule.
constexpr OpTraits kFusedMapTraits = {.takes_host_scalars = true};
constexpr OpDef kFusedMap = {.name = "Fused",
                             .cpu = {[](const KernelContext& c) {
                               return cpu::RunMapProgram(
                                   static_cast<const FusedMapParams*>(c.params)->program, c);
                             }},
                             .works_in_place = true,
                             .traits = &kFusedMapTraits};

using OperandState = std::remove_cvref_t<decltype(StateOf(std::declval<Operand&>()))>;

// Runs `op` on operands that may be plain numbers. A number takes the dtype of a tensor operand. If
// there is none, it becomes bool, int32 or float32, by the widest kind of number in the call.
Tensor CallWithNumbers(const OpDef& op, absl::Span<const OperandState* const> operands,
                       unsigned expiring) {
  Device* device = nullptr;
  std::optional<DType> dtype;
  size_t widest = 0;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const Tensor* tensor = operands[i]->tensor;
    if (tensor != nullptr && !tensor->is_null()) device = DeviceOf(*tensor);
    if (i < op.typed_input) continue;
    if (tensor != nullptr) dtype = tensor->dtype();
    widest = std::max(widest, operands[i]->number.value.index());
  }
  constexpr DType kSuggested[] = {DType::kBool, DType::kInt32, DType::kFloat32};
  Tensor numbers[3];
  const Tensor* inputs[3];
  for (int i = 0; i < std::ssize(operands); ++i) {
    inputs[i] = operands[i]->tensor;
    if (inputs[i] != nullptr) continue;
    const DType wanted = i < op.typed_input ? DType::kBool : dtype.value_or(kSuggested[widest]);
    numbers[i] = ScalarTensor(operands[i]->number, wanted, device);
    inputs[i] = &numbers[i];
  }
  return Run(op, {inputs, operands.size()}, NoParams(), {.expiring = expiring});
}

// Most calls have operands of one dtype and shape on one device, and so need neither placement nor
// shape inference. For those, this performs the remaining steps of Run directly. For any other call
// it returns a null tensor.
template <typename Op, typename... Rest>
[[gnu::always_inline]] inline Tensor TryFastPath(unsigned expiring, const Tensor& first,
                                                 const Rest&... rest) {
  const OpDef& op = kOp<Elementwise<Op>>;
  const TensorImpl* model = ImplOf(first);
  const auto is_plain = [](const TensorImpl* tensor) {
    return tensor != nullptr && tensor->state() == TensorState::kIssued &&
           !tensor->is_host_scalar && tensor->faults.empty();
  };
  [[maybe_unused]] const auto matches = [&](const TensorImpl* other) {
    return other == model || (is_plain(other) && other->device.get() == model->device.get() &&
                              other->dtype == model->dtype && other->shape == model->shape);
  };
  if (!Op::kFault.empty() || Op::kArity == 3 || !is_plain(model) ||
      !(... && matches(ImplOf(rest))) || !Op::kDTypes.contains(model->dtype) ||
      !CanUseFastPath(*model->device)) {
    return {};
  }
  Device& device = *model->device;
  const DType dtype = kIsPredicate<Op> ? DType::kBool : model->dtype;
  Tensor result =
      expiring == 0 ? Tensor()
                    : ReuseExpiringInput(op, {&first, &rest...}, expiring, 0, dtype, model->shape);
  const bool reuses = !result.is_null();
  if (!reuses) result = NewTensorInline(&device, dtype, model->shape);
  TensorImpl& out = *ImplOf(result);
  absl::Status status = reuses ? absl::OkStatus() : AllocateFrom(device.pool(), out, Op::kName);
  if (status.ok() && device.properties().synchronous && out.size() <= cpu::kSerialElements) {
    const void* inputs[] = {model->data, ImplOf(rest)->data...};
    cpu::LoopFor<Op>(model->dtype)(inputs, out.data, out.size(), {});
  } else if (status.ok()) {
    status = LaunchKernel(op, device, {model, ImplOf(rest)...}, {&out}, NoParams());
  }
  if (status.ok()) [[likely]] {
    return result;
  }
  return Reject(Op::kName, {&first, &rest...}, status);
}

template <typename Op, typename... Operands>
Tensor CallElementwise(Operands&... operands) {
  const OpDef& op = kOp<Elementwise<Op>>;
  unsigned expiring = 0;
  int position = 0;
  ((expiring |= unsigned{StateOf(operands).is_temporary()} << position++), ...);
  const bool has_numbers = (... || (StateOf(operands).tensor == nullptr));
  Tensor result = has_numbers ? CallWithNumbers(op, {&StateOf(operands)...}, expiring)
                              : TryFastPath<Op>(expiring, *StateOf(operands).tensor...);
  if (result.is_null()) {
    result = Run(op, {StateOf(operands).tensor...}, NoParams(), {.expiring = expiring});
  }
  // Release the tensors that the Operands own now. The Operands themselves live until the end of
  // the caller's full expression.
  ((StateOf(operands).owned = {}), ...);
  return result;
}

}  // namespace

#define TESSERA_ADDRESS(Name) &kOp<Elementwise<Name##Op>>,
#define TESSERA_UNARY(Name) \
  Tensor Name(Operand x) { return internal::CallElementwise<internal::Name##Op>(x); }
#define TESSERA_BINARY_AS(function, Name)                       \
  Tensor function(Operand a, Operand b) {                       \
    return internal::CallElementwise<internal::Name##Op>(a, b); \
  }
#define TESSERA_BINARY(Name) TESSERA_BINARY_AS(Name, Name)

OpDefs ElementwiseOps() {
  // clang-format off
  return {TESSERA_UNARY_OPS(TESSERA_ADDRESS)
          TESSERA_ARITHMETIC_OPS(TESSERA_ADDRESS)
          TESSERA_GRADIENT_OPS(TESSERA_ADDRESS)
          TESSERA_LOGIC_OPS(TESSERA_ADDRESS)
          TESSERA_UNARY_MATH_OPS(TESSERA_ADDRESS)
          TESSERA_BINARY_MATH_OPS(TESSERA_ADDRESS)
          &kOp<Elementwise<SelectOp>>, &kOp<AnyCastOp>, &kOp<BiasAddOp>};
  // clang-format on
}

const OpDef& FusedMapDef() { return kFusedMap; }

std::shared_ptr<const Params> NewFusedMapParams(MapProgram program) {
  return std::make_shared<FusedMapParams>(std::move(program));
}

Tensor Accumulate(const Tensor& target, const Operand& change, bool subtract, bool may_overwrite) {
  const OperandState own = {.tensor = &target};
  const OpDef& op = subtract ? kOp<Elementwise<SubOp>> : kOp<Elementwise<AddOp>>;
  return CallWithNumbers(op, {&own, &StateOf(change)}, may_overwrite ? 1 : 0);
}

TESSERA_GRADIENT_OPS(TESSERA_BINARY)
TESSERA_PRIVATE_OPS(TESSERA_BINARY)

}  // namespace internal

TESSERA_UNARY_OPS(TESSERA_UNARY)
TESSERA_ARITHMETIC_OPS(TESSERA_BINARY)
TESSERA_LOGIC_OPS(TESSERA_BINARY)
TESSERA_UNARY_MATH_OPS(TESSERA_UNARY)
TESSERA_BINARY_MATH_OPS(TESSERA_BINARY)
TESSERA_BINARY_AS(operator+, Add)
TESSERA_BINARY_AS(operator-, Sub)
TESSERA_BINARY_AS(operator*, Mul)
TESSERA_BINARY_AS(operator/, Div)
TESSERA_BINARY_AS(operator<, Less)
TESSERA_BINARY_AS(operator<=, LessEqual)
TESSERA_BINARY_AS(operator>, Greater)
TESSERA_BINARY_AS(operator>=, GreaterEqual)

Tensor Select(Operand condition, Operand if_true, Operand if_false) {
  return internal::CallElementwise<internal::SelectOp>(condition, if_true, if_false);
}

Tensor Cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? Identity(x) : internal::Call<internal::AnyCastOp>({&x}, {dtype});
}

Tensor BiasAdd(const Tensor& x, const Tensor& bias) {
  return internal::Call<internal::BiasAddOp>({&x, &bias});
}

}  // namespace tessera
