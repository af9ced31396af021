// How a reduction over any axes becomes passes over a middle axis.
#pragma once

#include <limits>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "tessera/ops/support/reducers.h"
#include "tessera/ops/support/targets.h"

namespace tessera::internal {

// Reduces [outer, length, inner] to [outer, splits, inner]. Split s covers `piece` of the length.
struct ReducePass {
  // Stores one result: as it is for the next pass, or in its final form.
  template <typename A>
  TESSERA_HOST_DEVICE void Store(int64_t i, A result) const {
    if (!is_last) {
      static_cast<A*>(to)[i] = result;
    } else if constexpr (kIsIndexedValue<A>) {
      StoreFinal(i, result.index);
    } else if constexpr (std::is_same_v<A, Scaled>) {
      StoreFinal(i, result.ToDouble());
    } else {
      StoreFinal(i, divisor == 1 ? result : result / static_cast<A>(divisor));
    }
  }

  template <typename A>
  TESSERA_HOST_DEVICE void StoreFinal(int64_t i, A result) const {
    if constexpr (std::is_same_v<A, double>) {
      if (dtype != DType::kFloat64) return StoreFinal(i, static_cast<float>(result));
    } else if constexpr (std::is_same_v<A, float>) {
      if (dtype == DType::kFloat16) return StoreAs<Float16>(i, result);
      if (dtype == DType::kBFloat16) return StoreAs<BFloat16>(i, result);
    } else if constexpr (std::is_same_v<A, int64_t>) {
      // Integers wrap, so only their size matters.
      if (element_bytes == 4) return StoreAs<uint32_t>(i, result);
      if (element_bytes == 1) return StoreAs<uint8_t>(i, result);
    }
    StoreAs<A>(i, result);
  }

  template <typename T, typename A>
  TESSERA_HOST_DEVICE void StoreAs(int64_t i, A result) const {
    static_cast<T*>(to)[i] = static_cast<T>(result);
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
  DType dtype = DType::kFloat32;  // Of the final result,
  uint8_t element_bytes = 0;      // and its size.
  int64_t divisor = 1;
};

// How much of a pass's length one worker takes. It must depend on the sizes alone, so that results
// do not depend on the number of threads or SMs.
using PiecePolicy = int64_t (*)(const ReducePass&);

struct ReducePlan {
  absl::InlinedVector<ReducePass, 2> passes;
  size_t scratch_bytes = 0;
};

// What to reduce, and how.
struct ReduceRule {
  Reduction reduction;
  unsigned axes;  // Bit i is set if axis i is reduced.
};

ReducePlan PlanReduce(ReduceRule rule, const KernelContext& context, PiecePolicy policy);

// Calls `run(reducer, In{}, pass)` for each pass.
template <typename Run>
void ForEachPass(Reduction reduction, DType dtype, const ReducePlan& plan, const Run& run) {
  const auto with = [&]<DTypeSet kSet, typename Reducer>(Reducer reducer) {
    VisitDType<kSet>(dtype, [&]<typename T>(T) {
      for (const ReducePass& pass : plan.passes) {
        pass.is_first ? run(reducer, T{}, pass) : run(reducer, Partial<Reducer, T>{}, pass);
      }
    });
  };
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kMean:
      return with.template operator()<kArithmeticTypes>(SumReducer());
    case Reduction::kProd:
      if (kFloatingTypes.contains(dtype)) {
        return with.template operator()<kFloatingTypes>(ScaledProdReducer());
      }
      return with.template operator()<kIntegerTypes>(ProdReducer());
    case Reduction::kMax:
      return with.template operator()<kArithmeticTypes>(ExtremeReducer<true>());
    case Reduction::kMin:
      return with.template operator()<kArithmeticTypes>(ExtremeReducer<false>());
    case Reduction::kArgMax:
      return with.template operator()<kEveryType>(ArgReducer<true>());
    case Reduction::kArgMin:
      return with.template operator()<kEveryType>(ArgReducer<false>());
  }
}

namespace cpu {
absl::Status Reduce(Target, ReduceRule rule, const KernelContext& context);
size_t ReduceScratch(Target, ReduceRule rule, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::Status Reduce(Target, ReduceRule rule, const KernelContext& context);
size_t ReduceScratch(Target, ReduceRule rule, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
