#include "tessera/ops/kernels/training.h"

#include <xmmintrin.h>

#include "tessera/ops/cpu/dispatch.h"
#include "tessera/ops/cpu/each.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/ops/cpu/training.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

// The arguments are copies, so that the compiler knows that no store changes them.
template <typename T, int kSlots>
HWY_NOINLINE void UpdateRange(Updater<T, kSlots> updater, UpdatedArrays<T> arrays, int64_t begin,
                              int64_t end) {
#pragma GCC ivdep
  for (int64_t i = begin; i < end; ++i) updater.Apply(arrays, i);
}

template <typename T>
HWY_NOINLINE void DifferenceRange(ScaledDifferenceOf<T> difference, int64_t begin, int64_t end) {
  const T scalar = *difference.scalar;
  difference.scalar = &scalar;
  for (int64_t i = begin; i < end; ++i) difference(i);
}

void UpdateOnTarget(const KernelContext& c) {
  const UpdateRule rule(c.attrs);
  const UpdateScalars scalars(rule, c);
  VisitUpdate(c.output().dtype, rule.slots, [&]<typename T, typename Slots>(T, Slots) {
    const Updater<T, Slots::value> updater(rule, scalars);
    for (int i = 0; i < rule.count; ++i) {
      const UpdatedArrays<T> arrays(rule, c, i);
      c.ParallelFor(arrays.size, kGrain / 2, [&](int64_t begin, int64_t end) {
        if (scalars.apply != nullptr && !*scalars.apply) {
          for (; begin < end; ++begin) updater.Skip(arrays, begin);
          return;
        }
        // An unused weight's moments decay into subnormal numbers, which are many times slower.
        const unsigned mode = _MM_GET_FLUSH_ZERO_MODE();
        _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
        UpdateRange(updater, arrays, begin, end);
        _MM_SET_FLUSH_ZERO_MODE(mode);
      });
    }
  });
}

void ScaledDifferenceOnTarget(const KernelContext& c) {
  VisitDType<kFloatingTypes>(c.output().dtype, [&]<typename T>(T) {
    c.ParallelFor(c.output().size(), kGrain, [&](int64_t begin, int64_t end) {
      DifferenceRange(ScaledDifferenceOf<T>(c), begin, end);
    });
  });
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::internal::cpu {

absl::Status Update(const KernelContext& context) {
  TESSERA_BEST(UpdateOnTarget)(context);
  return absl::OkStatus();
}

absl::Status ScaledDifference(const KernelContext& context) {
  TESSERA_BEST(ScaledDifferenceOnTarget)(context);
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
#endif
