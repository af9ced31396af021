// Stands in for ops/elementwise/map_op.h, so that generated kernels include the same arithmetic as
// the eager ones, without the runtime's headers.
#pragma once

#include "tessera/graph/codegen/device/standard.cuh"
#include "tessera/runtime/half.h"

namespace tessera {

// Never used: no kernel is generated for an op at a dtype for which the op can report a fault.
struct FaultSink {
  void Report(int64_t) const {}
};

template <typename T>
bool IsNan(T x) {
  return x != x;
}

}  // namespace tessera

namespace tessera::internal {

template <typename T>
using C = std::conditional_t<sizeof(T) == 2, float, T>;

// An op's dtypes have been checked before its kernel is generated.
enum DTypeSet {
  kArithmeticTypes,
  kBoolType,
  kEveryType,
  kFloatingTypes,
  kIntegerTypes,
  kSignedArithmeticTypes
};

template <int kInputs, DTypeSet kTypes>
struct MapOp {
  static constexpr std::string_view kFault{};
  template <typename T>
  using Out = T;
};

template <int kInputs, DTypeSet kTypes>
struct PredicateOp : MapOp<kInputs, kTypes> {
  template <typename T>
  using Out = bool;
};

#define TESSERA_APPLY(...) \
  template <typename T>    \
  TESSERA_HOST_DEVICE static auto Apply(__VA_ARGS__)

// T is the dtype of the last operand. The result is rounded to its dtype, as in the eager op.
template <typename Op, typename T, typename... Operands>
TESSERA_HOST_DEVICE auto Apply(Operands... x) {
  using Out = typename Op::template Out<T>;
  if constexpr (Op::kFault.empty()) {
    return static_cast<Out>(Op::template Apply<T>(x...));
  } else {
    return static_cast<Out>(Op::template Apply<T>(x..., FaultSink()));
  }
}

}  // namespace tessera::internal
