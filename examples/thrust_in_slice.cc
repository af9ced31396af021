// Hand-written CUDA and Thrust on a slice's SMs and within its memory. It needs a real GPU.
#include <dlpack/dlpack.h>

#include <iostream>

#include "running_sum.h"
#include "tessera/tessera.h"

namespace ts = tessera;

template <typename T>
T Need(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

int main() try {
  constexpr int kCount = 1 << 20;
  ts::Context context;
  const absl::Status split = context.SetVirtualDeviceConfiguration(
      "GPU:0", {{.memory_limit = ts::MiB(16), .sm_count = 16, .label = "guest"}});
  if (!split.ok()) throw std::runtime_error(split.ToString());
  const ts::StreamLoan stream = Need(context.LendStream("guest"));
  const ts::Allocator allocator = Need(ts::Allocator::Create(context, "guest"));
  int blocks = 0;
  const DeviceMemory memory = {[&](size_t bytes) {
                                 ++blocks;
                                 return Need(allocator.Allocate(bytes));
                               },
                               [allocator](void* block) { allocator.Free(block).IgnoreError(); }};

  // A tensor goes in and another comes out, all on one stream, with no copy and no wait.
  const ts::DeviceScope on(context, "guest");
  DLManagedTensorVersioned* in = Need(ts::ToDlpack(ts::Fill({kCount}, 2), {stream.cuda_stream}));
  auto* out = static_cast<float*>(memory.allocate(kCount * sizeof(float)));
  RunningSumOfSquares(static_cast<const float*>(in->dl_tensor.data), out, kCount,
                      stream.cuda_stream, memory);
  in->deleter(in);
  const ts::Tensor sums = Need(ts::WrapBuffer(
      context, "guest", out, ts::DType::kFloat32, {kCount}, [memory, out] { memory.free(out); },
      stream.cuda_stream));
  const float total = Need(ts::Max(sums).Item<float>());

  const absl::Status too_much = allocator.Allocate(ts::MiB(16)).status();
  std::cout << "The sum is " << total << ", from " << blocks << " blocks of the slice.\n"
            << too_much << "\n";
  return total == 4 * kCount && blocks > 1 && absl::IsResourceExhausted(too_much) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
