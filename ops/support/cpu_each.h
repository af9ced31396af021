#pragma once

#include "tessera/ops/support/targets.h"

namespace tessera::internal::cpu {

// The number of elements of cheap work that justifies a task on another thread.
inline constexpr int64_t kGrain = 32768;

struct Each {
  template <typename F>
  static absl::Status Run(const KernelContext& context, int64_t count, int64_t grain, const F& f) {
    context.ParallelFor(count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) f(i);
    });
    return absl::OkStatus();
  }
};

}  // namespace tessera::internal::cpu
