// Reductions: their arithmetic, and how one over any axes becomes passes over a middle axis.
#pragma once

#include <limits>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "tessera/ops/kernels/entry_points.h"

namespace tessera::internal {

// Halves add up in float, and integers in 64 bits so that a mean does not overflow.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, ComputeType<T>>;

template <typename A>
inline constexpr A kHighest =
    std::is_integral_v<A> ? std::numeric_limits<A>::max() : std::numeric_limits<A>::infinity();
template <typename A>
inline constexpr A kLowest =
    std::is_integral_v<A> ? std::numeric_limits<A>::lowest() : -kHighest<A>;

struct ValueReducer {
  template <typename In>
  using Acc = Wide<In>;
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Lift(In x, int64_t /*index*/) {
    return x;
  }
};

struct SumReducer : ValueReducer {
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    return 0;
  }
  template <typename A>
  TESSERA_HOST_DEVICE static A Merge(A a, A b) {
    return a + b;
  }
};

struct ProdReducer : ValueReducer {
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    return 1;
  }
  template <typename A>
  TESSERA_HOST_DEVICE static A Merge(A a, A b) {
    return a * b;
  }
};

// NaN wins.
template <bool kMax>
struct ExtremeReducer : ValueReducer {
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    return kMax ? kLowest<ComputeType<In>> : kHighest<ComputeType<In>>;
  }
  template <typename A>
  TESSERA_HOST_DEVICE static A Merge(A a, A b) {
    return (kMax ? a > b : a < b) | IsNan(a) ? a : b;
  }
};

template <typename A>
struct Ranked {
  A value;
  int64_t index;
};
template <typename T>
inline constexpr bool kIsRanked = false;
template <typename A>
inline constexpr bool kIsRanked<Ranked<A>> = true;

// The first of equals wins, and NaN wins over any number.
template <bool kMax>
struct ArgReducer {
  template <typename In>
  using Acc = std::conditional_t<kIsRanked<In>, In, Ranked<Wide<In>>>;
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Lift(In x, int64_t index) {
    if constexpr (kIsRanked<In>) {
      return x;
    } else {
      return {x, index};
    }
  }
  template <typename In>
  TESSERA_HOST_DEVICE static Acc<In> Identity() {
    using A = decltype(Acc<In>::value);
    return {kMax ? kLowest<A> : kHighest<A>, kHighest<int64_t>};
  }
  template <typename A>
  TESSERA_HOST_DEVICE static Ranked<A> Merge(Ranked<A> a, Ranked<A> b) {
    const bool tie = a.value == b.value || (IsNan(a.value) && IsNan(b.value));
    const bool better = (kMax ? a.value > b.value : a.value < b.value) || IsNan(a.value);
    return (tie ? a.index < b.index : better) ? a : b;
  }
};

// Reduces [outer, length, inner] to [outer, splits, inner]. Split s covers `piece` of the length.
struct ReducePass {
  // Stores one result: as it is for the next pass, or in its final form.
  template <typename A>
  TESSERA_HOST_DEVICE void Store(int64_t i, A result) const {
    if (!is_last) {
      static_cast<A*>(to)[i] = result;
    } else if constexpr (kIsRanked<A>) {
      StoreFinal(i, result.index);
    } else {
      StoreFinal(i, divisor == 1 ? result : result / static_cast<A>(divisor));
    }
  }

  template <typename A>
  TESSERA_HOST_DEVICE void StoreFinal(int64_t i, A result) const {
    if constexpr (std::is_same_v<A, float>) {
      if (dtype == DType::kFloat16) return void(static_cast<Float16*>(to)[i] = Float16(result));
      if (dtype == DType::kBFloat16) return void(static_cast<BFloat16*>(to)[i] = BFloat16(result));
    } else if constexpr (std::is_same_v<A, int64_t>) {
      if (dtype == DType::kInt32) return void(static_cast<int32_t*>(to)[i] = int32_t(result));
      if (dtype == DType::kUInt8) return void(static_cast<uint8_t*>(to)[i] = uint8_t(result));
    }
    static_cast<A*>(to)[i] = result;
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  int64_t splits = 1;
  int64_t piece = 1;
  const void* from = nullptr;
  void* to = nullptr;
  bool is_first = false;
  bool is_last = false;
  DType dtype = DType::kFloat32;  // Of the final result.
  int64_t divisor = 1;
};

// How much of a pass's length one worker takes. It must depend on the sizes alone, so that results
// do not depend on the number of threads or SMs.
using PiecePolicy = int64_t (*)(const ReducePass&);

struct ReducePlan {
  absl::InlinedVector<ReducePass, 2> passes;
  size_t scratch_bytes = 0;
};

// Attr "axes" or "axis" says what to reduce.
ReducePlan PlanReduce(Reduction reduction, const KernelContext& context, PiecePolicy policy);

// Bit i is set if axis i of an input of `rank` is reduced. The attrs have been checked.
unsigned ReducedAxes(const Attrs& attrs, int rank);

// Calls `run(reducer, In{}, pass)` for each pass.
template <typename Run>
void ForEachPass(Reduction reduction, DType dtype, const ReducePlan& plan, const Run& run) {
  const auto with = [&]<DTypeSet kSet, typename Reducer>(Reducer reducer) {
    VisitDType<kSet>(dtype, [&]<typename T>(T) {
      for (const ReducePass& pass : plan.passes) {
        pass.is_first ? run(reducer, T{}, pass)
                      : run(reducer, typename Reducer::template Acc<T>{}, pass);
      }
    });
  };
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kMean:
      return with.template operator()<kNumericTypes>(SumReducer());
    case Reduction::kProd:
      return with.template operator()<kNumericTypes>(ProdReducer());
    case Reduction::kMax:
      return with.template operator()<kNumericTypes>(ExtremeReducer<true>());
    case Reduction::kMin:
      return with.template operator()<kNumericTypes>(ExtremeReducer<false>());
    case Reduction::kArgMax:
      return with.template operator()<kAllTypes>(ArgReducer<true>());
    case Reduction::kArgMin:
      return with.template operator()<kAllTypes>(ArgReducer<false>());
  }
}

}  // namespace tessera::internal
