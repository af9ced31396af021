// Putting generated kernels on a card, and launching them.
#pragma once

#include <optional>

#include "tessera/graph/codegen/generated_kernel.h"
#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

// Absent unless the device is on a card that NVRTC can compile for.
std::optional<CardTarget> TargetOf(Device& device);

// Compiles and loads the kernels as needed, and sets each kernel's `loaded`. Kernels are never
// unloaded, because unloading would wait for every slice's kernels.
absl::Status LoadKernels(absl::Span<GeneratedKernel> kernels, Device& device, CardTarget target);

absl::Status LaunchGenerated(const GeneratedKernel& kernel, const KernelContext& context,
                             bool starts_early);
absl::Status QueueCopy(const TensorView& from, const TensorView& to, const KernelContext& context);

}  // namespace tessera::internal
