// What an elementwise op is made of.
//
// To add one, write its struct in unary.h, arithmetic.h, logic.h or math.h, and name it in the list
// at the top of that file. The list gives it its OpDef, its kernels and the body of its public
// function. Declare that function in tessera/ops/math.h, and add a row to tests/ops/op_cases.cc.
//
// The CPU loop and the CUDA kernel both instantiate `Apply`, where T is the stored type and C<T>
// the type to compute in. An op of one operand may have a `Gradient`; others may have `GradientOfA`
// and `GradientOfB`, for their last two. Each gets a MapGradient. `Lower` is the op in StableHLO,
// on values of the type to compute in. All of these are templates, so that kernels can be compiled
// without the functions that they call.
#pragma once

#include <cmath>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tessera/ops/support/targets.h"

namespace tessera {
class Operand;
class Tensor;
}  // namespace tessera

namespace tessera::internal {

template <typename T>
using C = ComputeType<T>;

// What a gradient is computed from.
struct MapGradient {
  const Tensor& x;  // The first operand.
  const Tensor& a;  // The last two.
  const Tensor& b;
  const Tensor& y;  // The result, and its gradient.
  const Tensor& dy;
};

Tensor ReluGrad(Operand y, Operand dy);
Tensor SqrtGrad(Operand y, Operand dy);
Tensor RsqrtGrad(Operand y, Operand dy);

template <int kInputs, DTypeSet kTypes>
struct MapOp {
  static constexpr int kArity = kInputs;
  static constexpr DTypeSet kDTypes = kTypes;
  // True if the op's arithmetic costs more than its memory traffic. Such an op is split among
  // threads at a smaller size.
  static constexpr bool kIsExpensive = false;
  // True if the gradient's intermediate values may not fit a half type. The gradient of a half type
  // is then computed in float32.
  static constexpr bool kWidensGradient = false;
  // The op's fault message. If it is not empty, Apply also takes a FaultSink and Lower also takes
  // its LoweringContext, through which they report invalid integer operands.
  static constexpr std::string_view kFault{};
  template <typename T>
  using Out = T;
  template <typename T>
  using FirstIn = T;
};

template <int kInputs, DTypeSet kTypes>
struct PredicateOp : MapOp<kInputs, kTypes> {
  template <typename T>
  using Out = bool;
};

#define TESSERA_APPLY(...) \
  template <typename T>    \
  TESSERA_HOST_DEVICE static auto Apply(__VA_ARGS__)

// An op at one dtype, which is that of its last input.
template <typename Op, typename T>
struct Mapped {
  static constexpr bool kMayFault = !Op::kFault.empty();
  using Out = typename Op::template Out<T>;
  template <int kInput>
  using In = std::conditional_t<kInput == 0, typename Op::template FirstIn<T>, T>;

  template <typename... Inputs>
  TESSERA_HOST_DEVICE static Out Apply(const FaultSink& fault, Inputs... x) {
    if constexpr (!kMayFault) {
      return static_cast<Out>(Op::template Apply<T>(x...));
    } else {
      return static_cast<Out>(Op::template Apply<T>(x..., fault));
    }
  }
};

// A back end's function for `Op` at each dtype, or null. `Backend::For<Op, T>` gives one.
template <typename Backend, typename Op>
struct MapTable {
  template <typename T>
  static constexpr typename Backend::Function Entry() {
    if constexpr (Op::kDTypes.contains(*kDTypeOf<T>)) {
      return Backend::template For<Op, T>();
    } else {
      return nullptr;
    }
  }

#define TESSERA_ENTRY(enumerator, type, ...) Entry<type>(),
  static constexpr typename Backend::Function kByDType[] = {TESSERA_DTYPE_TABLE(TESSERA_ENTRY)};
#undef TESSERA_ENTRY
};

namespace cpu {

// Applies one op at one dtype to `count` adjacent elements. `out` may be one of the inputs.
using MapLoop = void (*)(const void* const* inputs, void* out, int64_t count, const FaultSink&);

// Up to this many elements, even an expensive op runs on the calling thread.
inline constexpr int64_t kSerialElements = 8192;

// Returns the op's loops, indexed by dtype, for the best instruction set that this processor has.
template <typename Op>
const MapLoop* ChooseLoops();

template <typename Op>
MapLoop LoopFor(DType dtype) {
  static const MapLoop* const loops = ChooseLoops<Op>();
  return loops[static_cast<int>(dtype)];
}

absl::Status RunMapLoop(MapLoop loop, bool is_expensive, const KernelContext& context);

template <typename Op>
absl::Status Map(Target, const KernelContext& context) {
  return RunMapLoop(LoopFor<Op>(context.inputs.back()->dtype), Op::kIsExpensive, context);
}

}  // namespace cpu

namespace cuda {
template <typename Op>
absl::Status Map(Target, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
