#include <cstdlib>
#include <iostream>

#include "benchmarks/gpu.h"

namespace tessera::benchmarks {

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::_Exit(1);
}

std::unique_ptr<Context> SplitCard(const std::vector<VirtualDevice>& slices) {
  auto context = std::make_unique<Context>();
  Require(context->SetVisibleDevices({"GPU:0"}, "GPU"));
  Require(context->SetVirtualDeviceConfiguration("GPU:0", slices));
  Require(context->Initialize());
  return context;
}

Tensor Random(Context& context, int slice, const Shape& shape) {
  static uint64_t seed = 0;
  const DeviceScope on(context, "GPU:" + std::to_string(slice));
  return Generator(++seed).Uniform(shape);
}

void Race(Context& context, const std::vector<timing::Contender>& contenders, int calls) {
  timing::Race(contenders, calls, floors::DrainCard);
  Require(context.Sync());
}

}  // namespace tessera::benchmarks

int main(int argc, char** argv) {
  const std::string only = argc > 1 ? argv[1] : "";
  if (only.empty() || only == "ops") tessera::benchmarks::Ops();
  if (only.empty() || only == "collectives") tessera::benchmarks::Collectives();
  if (only.empty() || only == "isolation") tessera::benchmarks::Isolation();
}
