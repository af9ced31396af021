// A camera's small requests stay on time beside a batch job, once they have SMs of their own.
// It needs a real GPU with 3 GiB free.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>

#include "tessera/tessera.h"

namespace {

namespace ts = tessera;
using Clock = std::chrono::steady_clock;

ts::Tensor RandomMatrix(ts::Context& context, const char* slice, int side) {
  const ts::DeviceScope on(context, slice);
  return ts::Generator(1).Uniform({side, side});
}

// Serves requests of four small products for a second.
double P99Milliseconds(const ts::Tensor& x) {
  std::vector<std::chrono::duration<double, std::milli>> times;
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    ts::Tensor y;
    for (int i = 0; i < 4; ++i) y = ts::MatMul(x, x);
    y.Wait().IgnoreError();
    times.emplace_back(Clock::now() - start);
  }
  std::ranges::sort(times);
  return times[times.size() * 99 / 100].count();
}

absl::Status Measure(const char* title, std::optional<int> sm_count) {
  ts::Context context;
  absl::Status status = context.SetVirtualDeviceConfiguration(
      "GPU:0", {{.memory_limit = ts::GiB(1), .sm_count = sm_count, .label = "camera"},
                {.memory_limit = ts::GiB(2), .label = "batch"}});
  if (!status.ok()) return status;
  const ts::Tensor small = RandomMatrix(context, "camera", 512);
  const ts::Tensor large = RandomMatrix(context, "batch", 8192);
  status = (ts::Sum(ts::MatMul(small, small)) + ts::Sum(ts::MatMul(large, large))).Wait();
  if (!status.ok()) return status;

  const double alone = P99Milliseconds(small);
  std::atomic<bool> stop = false;
  std::thread batch([&] {
    while (!stop && ts::MatMul(ts::MatMul(large, large), large).Wait().ok()) continue;
  });
  const double beside = P99Milliseconds(small);
  stop = true;
  batch.join();
  std::printf("%-11s p99 %.2f ms alone, %.2f ms beside the batch job (%.1f times)\n", title, alone,
              beside, beside / alone);
  return context.Sync();
}

}  // namespace

int main() {
  absl::Status status = Measure("Shared SMs:", std::nullopt);
  if (status.ok()) status = Measure("32 own SMs:", 32);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
