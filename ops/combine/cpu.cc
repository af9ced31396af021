#include <algorithm>
#include <cstring>

#include "hwy/cache_control.h"
#include "tessera/ops/combine/kernels.h"
#include "tessera/ops/support/cpu_dispatch.h"
#include "tessera/ops/support/cpu_each.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tessera/ops/combine/cpu.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tessera::internal::cpu::HWY_NAMESPACE {

using Views = absl::Span<const TensorView* const>;

HWY_INLINE void StreamOut(const void* from, void* to, size_t bytes) {
  const hwy::HWY_NAMESPACE::ScalableTag<uint32_t> d;
  for (size_t i = 0; i < bytes / sizeof(uint32_t); i += Lanes(d)) {
    hwy::HWY_NAMESPACE::Stream(Load(d, static_cast<const uint32_t*>(from) + i), d,
                               static_cast<uint32_t*>(to) + i);
  }
}

// One chunk's sums stay in the first-level cache, so each input is read and each output is
// written once.
template <typename T, typename Reducer>
HWY_NOINLINE void CombineRange(Views inputs, Views outputs, int64_t divisor, int64_t begin,
                               int64_t end) {
  constexpr int64_t kChunk = 512;
  // Outputs too large to stay in the caches are written with non-temporal stores, which avoid
  // reading each cache line first.
  const bool bypass_caches = outputs.size() * outputs[0]->bytes() >= size_t{32} << 20;
  alignas(64) Wide<T> merged[kChunk];
  for (; begin < end; begin += kChunk) {
    const int64_t count = std::min(kChunk, end - begin);
    const T* first = inputs[0]->as<T>() + begin;
    for (int64_t i = 0; i < count; ++i) merged[i] = first[i];
    for (const TensorView* input : inputs.subspan(1)) {
      const T* next = input->as<T>() + begin;
      for (int64_t i = 0; i < count; ++i) merged[i] = Reducer::Merge(merged[i], Wide<T>{next[i]});
    }
    if (divisor != 1) {
      for (int64_t i = 0; i < count; ++i) merged[i] /= static_cast<Wide<T>>(divisor);
    }
    for (const TensorView* output : outputs) {
      T* to = output->as<T>() + begin;
      if (std::is_same_v<T, Wide<T>> && bypass_caches && count == kChunk &&
          reinterpret_cast<uintptr_t>(to) % 64 == 0) {
        StreamOut(merged, to, sizeof(merged));
      } else {
        for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(merged[i]);
      }
    }
  }
  if (bypass_caches) hwy::FlushStream();
}

void CombineOnTarget(const CombineRule& rule, const KernelContext& c) {
  int64_t size = 0;
  for (const TensorView* output : c.outputs) size = std::max(size, output->size());
  const int64_t grain = 1 + 4 * kGrain / 64 / (std::ssize(c.inputs) + std::ssize(c.outputs));
  const size_t inputs = c.inputs.size() / rule.parts;
  const size_t outputs = c.outputs.size() / rule.parts;
  VisitDType<kArithmeticTypes>(c.output().dtype, [&]<typename T>(T) {
    rule.Visit([&]<typename Reducer>(Reducer) {
      c.ParallelFor((size + 63) / 64, grain, [&](int64_t begin, int64_t end) {
        for (int part = 0; part < rule.parts; ++part) {
          CombineRange<T, Reducer>(c.inputs.subspan(part * inputs, inputs),
                                   c.outputs.subspan(part * outputs, outputs), rule.divisor,
                                   begin * 64, std::min(c.output(part * outputs).size(), end * 64));
        }
      });
    });
  });
}

}  // namespace tessera::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::internal::cpu {

absl::Status Combine(Target, const CombineRule& rule, const KernelContext& context) {
  TESSERA_BEST(CombineOnTarget)(rule, context);
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
#endif
