// libtorch on the work of tessera's benchmarks. Usage: torch gpu|first-op|TinyAdd|Op/NAME/SIDE
#include <ATen/ATen.h>
#include <c10/core/InferenceMode.h>

#include "../timing.h"

#ifdef WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

void Gpu() {
  const auto drain = [] { c10::cuda::device_synchronize(); };
  const at::Tensor x = at::rand({16}, at::kCUDA);
  const at::Tensor a = at::rand({8192, 8192}, at::kCUDA);
  const at::Tensor b = at::rand({8192, 8192}, at::kCUDA);
  const at::Tensor bias = at::rand({8192}, at::kCUDA);
  timing::Race({{"torch/tiny add", [&] { x + x; }}}, 20000, drain);
  timing::Race({{"torch/allocate", [] { c10::cuda::CUDACachingAllocator::get()->allocate(4096); }}},
               200000, drain);
  timing::Race({{"torch/add", [&] { a + b; }},
                {"torch/bias add", [&] { a + bias; }},
                {"torch/sum", [&] { a.sum(); }},
                {"torch/sum of rows", [&] { a.sum(1); }},
                {"torch/sum of columns", [&] { a.sum(0); }},
                {"torch/softmax", [&] { a.softmax(1); }},
                {"torch/transpose", [&] { a.t().contiguous(); }}},
               30, drain);
}
#endif

// The mean over a tenth of a second, or one call if that takes seconds. As with Google Benchmark,
// shorter runs come first, which warm the threads and the allocator up.
void Time(const std::string& name, const std::function<void()>& call) {
  const double first = timing::Seconds(call);
  for (double warm = first; warm < 0.1;) warm += timing::Seconds(call);
  int calls = 0;
  double total = 0;
  for (int batch = 1; first < 2 && total < 0.1; calls += batch, batch *= 2) {
    total += timing::Seconds([&] {
      for (int i = 0; i < batch; ++i) call();
    });
  }
  timing::Report("torch/" + name, calls == 0 ? first : total / calls);
}

void TinyAdd() {
  const at::Tensor x = at::rand({16});
  Time("TinyAdd", [&] { x + x; });
}

void Op(const std::string& wanted) {
  const int side = std::stoi(wanted.substr(wanted.rfind('/') + 1));
  const at::Tensor a = at::rand({side, side});
  const at::Tensor b = at::rand({side, side});
  const at::Tensor row = at::rand({side});
  const timing::Contender ops[] = {{"add", [&] { a + b; }},
                                   {"bias_add", [&] { a + row; }},
                                   {"scale", [&] { a * 2; }},
                                   {"relu", [&] { a.relu(); }},
                                   {"exp", [&] { a.exp(); }},
                                   {"tanh", [&] { a.tanh(); }},
                                   {"gelu", [&] { at::gelu(a); }},
                                   {"sum", [&] { a.sum(); }},
                                   {"sum_of_rows", [&] { a.sum(1); }},
                                   {"sum_of_columns", [&] { a.sum(0); }},
                                   {"max_of_rows", [&] { a.amax(1); }},
                                   {"softmax", [&] { a.softmax(1); }},
                                   {"transpose", [&] { a.t().contiguous(); }},
                                   {"matmul", [&] { a.mm(b); }}};
  for (const auto& [name, call] : ops) {
    if (wanted.starts_with("Op/" + name + "/")) Time(wanted, call);
  }
}

int main(int argc, char** argv) {
  const c10::InferenceMode fastest;
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "TinyAdd") TinyAdd();
  if (mode.starts_with("Op/")) Op(mode);
  if (mode == "first-op") at::ones({16}) + at::ones({16});
#ifdef WITH_CUDA
  if (mode == "gpu") Gpu();
#endif
}
