#include "tessera/ops/cuda/map.cuh"

namespace tessera::internal::cuda {

template absl::Status Map<LogicOps>(int, const KernelContext&);

}  // namespace tessera::internal::cuda
