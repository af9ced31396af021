#pragma once

#include <optional>

#include "tessera/ops/convolution/kernels.h"
#include "tessera/runtime/device.h"

namespace tessera::internal {

// Computes one part of a convolution from the other two, whose shapes are those of the window.
Tensor ConvolutionPart(const Tensor& first, const Tensor& second, const ConvParams& params);

// Returns nullopt if oneDNN cannot plan the convolution.
std::optional<PackedConvolution> PlanPackedConvolution(const ConvParams& params,
                                                       const ConvEpilogue& epilogue,
                                                       Device& device);
Tensor PackFilter(const Tensor& filter, const PackedConvolution& plan);
// `bias` and `residual` are null unless the plan's epilogue adds them.
Tensor ConvolvePacked(const Tensor& x, const Tensor& packed_filter, const Tensor& bias,
                      const Tensor& residual, const PackedConvolution& plan);

}  // namespace tessera::internal
