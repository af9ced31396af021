#include "tessera/ops/elementwise/arithmetic.h"
#include "tessera/ops/elementwise/cast.h"
#include "tessera/ops/elementwise/logic.h"
#include "tessera/ops/elementwise/math.h"
#include "tessera/ops/elementwise/unary.h"
#include "tessera/ops/support/cpu_dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/ops/elementwise/cpu_loops.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "tessera/ops/support/cpu_math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

// The compiler vectorizes an op's Apply unless Apply calls the math library. These overloads are
// hand-vectorized replacements for some of the ops that do.
template <typename D, typename V>
HWY_INLINE V Vectorized(ExpOp, D d, V x) {
  return FullExp(d, x);
}
template <typename D, typename V>
HWY_INLINE V Vectorized(LogOp, D d, V x) {
  return FullLog(d, x);
}
template <typename D, typename V>
HWY_INLINE V Vectorized(TanhOp, D d, V x) {
  return FullTanh(d, x);
}
template <typename D, typename V>
HWY_INLINE V Vectorized(SigmoidOp, D d, V x) {
  return hn::Div(hn::Set(d, 1), hn::Add(hn::Set(d, 1), FullExp(d, hn::Neg(x))));
}
template <typename D, typename V, HWY_IF_F32_D(D)>
HWY_INLINE V Vectorized(ErfOp, D d, V x) {
  return FloatErf(d, x);
}
template <typename D, typename V, HWY_IF_F32_D(D)>
HWY_INLINE V Vectorized(GeluOp, D d, V x) {
  const V erf = FloatErf(d, hn::Mul(x, hn::Set(d, static_cast<float>(M_SQRT1_2))));
  return hn::Mul(hn::Mul(x, hn::Set(d, 0.5f)), hn::Add(hn::Set(d, 1), erf));
}

template <typename Op, typename T>
HWY_FLATTEN void VectorLoop(const void* const* inputs, void* out, int64_t size, const FaultSink&) {
  const T* x = static_cast<const T*>(inputs[0]);
  ForEachVector<T>(size, [&](int64_t i, int64_t count) HWY_ATTR {
    StorePartial(Vectorized(Op(), Tag<T>(), LoadPartial(x + i, count)), static_cast<T*>(out) + i,
                 count);
  });
}

// GCC does not vectorize loads and stores of bool.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename Op, typename T>
void PlainLoop(const void* const* inputs, void* out, int64_t size, const FaultSink& fault) {
  using M = Mapped<Op, T>;
  const auto* a = static_cast<const Stored<typename M::template In<0>>*>(inputs[0]);
  const auto* b = static_cast<const Stored<T>*>(inputs[Op::kArity > 1 ? 1 : 0]);
  const auto* c = static_cast<const Stored<T>*>(inputs[Op::kArity - 1]);
  auto* result = static_cast<Stored<typename M::Out>*>(out);
#pragma GCC ivdep
  for (int64_t i = 0; i < size; ++i) {
    if constexpr (Op::kArity == 1) result[i] = M::Apply(fault, a[i]);
    if constexpr (Op::kArity == 2) result[i] = M::Apply(fault, a[i], b[i]);
    if constexpr (Op::kArity == 3) result[i] = M::Apply(fault, a[i], b[i], c[i]);
  }
}

template <typename Op, typename T>
concept HasVectorForm = std::is_floating_point_v<ComputeType<T>> &&
                        requires(Vec<T> x) { Vectorized(Op(), Tag<T>(), x); };

struct Loops {
  using Function = MapLoop;
  template <typename Op, typename T>
  static constexpr Function For() {
    if constexpr (HasVectorForm<Op, T>) {
      return VectorLoop<Op, T>;
    } else {
      return PlainLoop<Op, T>;
    }
  }
};

template <typename Op>
const MapLoop* TargetLoops() {
  return MapTable<Loops, Op>::kByDType;
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::internal::cpu {

template <typename Op>
const MapLoop* ChooseLoops() {
  return TESSERA_BEST(TargetLoops<Op>)();
}

#define TESSERA_INSTANTIATE(Name) template const MapLoop* ChooseLoops<Name##Op>();
#define TESSERA_INSTANTIATE_CAST(enumerator, type, ...) \
  template const MapLoop* ChooseLoops<CastOp<type>>();

TESSERA_UNARY_OPS(TESSERA_INSTANTIATE)
TESSERA_ARITHMETIC_OPS(TESSERA_INSTANTIATE)
TESSERA_GRADIENT_OPS(TESSERA_INSTANTIATE)
TESSERA_PRIVATE_OPS(TESSERA_INSTANTIATE)
TESSERA_LOGIC_OPS(TESSERA_INSTANTIATE)
TESSERA_UNARY_MATH_OPS(TESSERA_INSTANTIATE)
TESSERA_BINARY_MATH_OPS(TESSERA_INSTANTIATE)
TESSERA_INSTANTIATE(Select)
TESSERA_DTYPE_TABLE(TESSERA_INSTANTIATE_CAST)

}  // namespace tessera::internal::cpu
#endif
