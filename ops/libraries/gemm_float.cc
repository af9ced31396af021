#include <algorithm>

#include "tessera/ops/libraries/gemm.h"
#include "tessera/ops/libraries/onednn.h"

namespace tessera::internal::cpu {
namespace {

absl::Status CallOneDnn(const Gemm<float>& gemm) {
  Threads caller;
  ThreadPoolAdapter one_thread(caller, 1);
  const auto& [m, n, k, a, b, c, adds_to_c] = gemm;
  TESSERA_DNNL(dnnl_threadpool_interop_sgemm, a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m,
               n, k, 1, a.data, a.pitch, b.data, b.pitch, adds_to_c ? 1 : 0, c.data, c.pitch,
               &one_thread);
  return absl::OkStatus();
}

// For all but large products, oneDNN's AVX2 kernel reads b where it lies. If b's rows are a
// multiple of 2 KiB apart, they compete for a few cache sets, which costs a third of the speed.
bool RowsOfBCollideInCache(const Gemm<float>& gemm) {
  constexpr int64_t kCollidingPitch = 2048 / sizeof(float);
  // With fewer rows in a, copying b costs more than it saves.
  constexpr int64_t kFewestRows = 32;
  // If both sides of c are longer, oneDNN makes a copy itself.
  constexpr int64_t kLongestSide = 512;
  return !gemm.b.transposed && gemm.b.pitch % kCollidingPitch == 0 && gemm.m >= kFewestRows &&
         std::min(gemm.m, gemm.n) <= kLongestSide &&
         OneDnn().dnnl_get_effective_cpu_isa() == dnnl_cpu_isa_avx2;
}

// Multiplies by one compact copy of a part of b after another.
absl::Status MultiplyByPanels(const Gemm<float>& gemm) {
  constexpr int64_t kDepth = 256;
  constexpr int64_t kWidth = 48;  // A multiple of the kernel's 24 columns.
  alignas(64) float panel[kDepth * kWidth];
  for (int64_t done = 0; done < gemm.k; done += kDepth) {
    const int64_t depth = std::min(kDepth, gemm.k - done);
    for (int64_t column = 0; column < gemm.n; column += kWidth) {
      const int64_t width = std::min(kWidth, gemm.n - column);
      for (int64_t row = 0; row < depth; ++row) {
        std::copy_n(gemm.b.From(done + row, column).data, width, panel + row * kWidth);
      }
      TESSERA_RETURN_IF_ERROR(CallOneDnn({.m = gemm.m,
                                          .n = width,
                                          .k = depth,
                                          .a = gemm.a.From(0, done),
                                          .b = {panel, kWidth},
                                          .c = gemm.c.From(0, column),
                                          .adds_to_c = gemm.adds_to_c || done > 0}));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Multiply(const Gemm<float>& gemm) {
  return RowsOfBCollideInCache(gemm) ? MultiplyByPanels(gemm) : CallOneDnn(gemm);
}

}  // namespace tessera::internal::cpu
