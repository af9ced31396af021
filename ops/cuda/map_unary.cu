#include "tessera/ops/cuda/map.cuh"

namespace tessera::internal::cuda {

template absl::Status Map<UnaryOps>(int, const KernelContext&);
template absl::Status Map<CastOps>(int, const KernelContext&);

}  // namespace tessera::internal::cuda
