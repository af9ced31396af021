// For a build without CUDA, where no device has a target, and so nothing is generated.
#include "tessera/graph/codegen/cuda/compiler.h"
#include "tessera/graph/codegen/cuda/loader.h"

namespace tessera::internal {
namespace {

absl::Status WithoutCuda() {
  return absl::UnimplementedError("this tessera was built without CUDA");
}

}  // namespace

absl::StatusOr<std::string> LocateNvrtc() { return WithoutCuda(); }

bool CanCompileFor(int) { return false; }

absl::StatusOr<std::vector<std::string>> CompileAll(const std::vector<std::string>&, int) {
  return WithoutCuda();
}

std::optional<CardTarget> TargetOf(Device&) { return std::nullopt; }

absl::Status LoadKernels(absl::Span<GeneratedKernel>, Device&, CardTarget) { return WithoutCuda(); }

absl::Status LaunchGenerated(const GeneratedKernel&, const KernelContext&, bool) {
  return WithoutCuda();
}

absl::Status QueueCopy(const TensorView&, const TensorView&, const KernelContext&) {
  return WithoutCuda();
}

}  // namespace tessera::internal
