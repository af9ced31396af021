// The p99 of small requests on one slice, alone and beside a busy neighbour.
#include <atomic>
#include <thread>

#include "benchmarks/gpu.h"

namespace tessera::benchmarks {
namespace {

// A request is four products of side 512. It serves 5000, or for 3 s.
double P99(const Tensor& x) {
  std::vector<double> times;
  for (double total = 0; times.size() < 5000 && total < 3; total += times.back()) {
    times.push_back(timing::Seconds([&] {
      for (int i = 0; i < 3; ++i) static_cast<void>(MatMul(x, x));
      Require(MatMul(x, x).Wait());
    }));
  }
  std::ranges::sort(times);
  return times[times.size() * 99 / 100];
}

void Measure(const std::string& name, VirtualDevice urgent, bool neighbour_multiplies) {
  urgent.memory_limit = GiB(1);
  VirtualDevice other = {.memory_limit = GiB(2)};
  if (urgent.priority) other.priority = 0;
  const std::unique_ptr<Context> context = SplitCard({urgent, other});
  const Tensor small = Random(*context, 0, {512, 512});
  const Tensor large = Random(*context, 1, {8192, 8192});
  P99(small);
  timing::Report("alone/" + name, P99(small));
  std::atomic<bool> started = false;
  const std::jthread neighbour([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); started = true) {
      Tensor result;
      for (int i = 0; i < (neighbour_multiplies ? 2 : 50); ++i)
        result = neighbour_multiplies ? MatMul(large, large) : large + 1;
      Require(result.Wait());
    }
  });
  while (!started) std::this_thread::yield();
  timing::Report("beside/" + name, P99(small));
}

}  // namespace

void Isolation() {
  Measure("plain streams", {}, true);
  Measure("stream priority", {.priority = -5}, true);
  Measure("32 SMs", {.sm_count = 32}, true);
  Measure("32 SMs, neighbour saturates memory", {.sm_count = 32}, false);
}

}  // namespace tessera::benchmarks
