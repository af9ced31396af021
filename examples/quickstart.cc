#include <iostream>

#include "tessera/tessera.h"

int main() {
  namespace ts = tessera;
  // Without options, it uses the real GPUs.
  ts::Context context({.platforms = {ts::MakeEmulatedPlatform({{ts::GiB(16)}})}});
  const absl::Status split = context.SetVirtualDeviceConfiguration(
      "GPU:0", {{.memory_limit = ts::GiB(2), .sm_count = 32}, {.memory_limit = ts::GiB(8)}});
  if (!split.ok()) return std::cerr << split << "\n", 1;

  const ts::AllReduceOptions max = {.group_size = 2, .merge_op = ts::MergeOp::kMax};
  const ts::Tensor a = ts::Constant(context, {1.f, 20.f, 3.f});  // On GPU:0.
  const ts::Tensor b = ts::Constant(context, {10.f, 2.f, 30.f}).To("GPU:1");
  const ts::Tensor doubled = ts::AllReduce(a, max) * 2;  // Returns before its peer has joined.
  const ts::Tensor peer = ts::AllReduce(b, max);
  std::cout << doubled << "\n";  // float32[3] on /device:GPU:0 [20, 40, 60]
  return ts::Sum(doubled).Item<float>().value_or(0) == 120 ? 0 : 1;
}
