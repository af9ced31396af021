#include "tessera/ops/libraries/gemm.h"
#include "tessera/ops/libraries/onednn.h"

namespace tessera::internal::cpu {

absl::Status Multiply(const Gemm<float>& gemm) {
  Threads caller;
  ThreadPoolAdapter one_thread(caller, 1);
  const auto& [m, n, k, a, b, c, adds_to_c] = gemm;
  TESSERA_DNNL(dnnl_threadpool_interop_sgemm, a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m,
               n, k, 1, a.data, a.pitch, b.data, b.pitch, adds_to_c ? 1 : 0, c.data, c.pitch,
               &one_thread);
  return absl::OkStatus();
}

}  // namespace tessera::internal::cpu
