// CPU benchmarks. peers/torch.cc runs the ops under the same names.
#include <benchmark/benchmark.h>

#include <cstring>

#include "tessera/tessera.h"

namespace tessera {
namespace {

std::unique_ptr<Context> Cpus(int count) {
  auto context = std::make_unique<Context>();
  context->SetVisibleDevices({}, "GPU").IgnoreError();
  context->EnsureVirtualCpus(count).IgnoreError();
  return context;
}

Tensor Random(Context& context, int device, const Shape& shape) {
  static uint64_t seed = 0;
  const DeviceScope on(context, "CPU:" + std::to_string(device));
  return Generator(++seed).Uniform(shape);
}

void Finish(benchmark::State& state, Context& context) {
  if (const absl::Status status = context.Sync(); !status.ok())
    state.SkipWithError(status.ToString());
}

void TinyAdd(benchmark::State& state) {
  const std::unique_ptr<Context> context = Cpus(1);
  const Tensor a = Random(*context, 0, {16});
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(a + a);
  Finish(state, *context);
}
BENCHMARK(TinyAdd);

// On square float32 matrices of the given side: 128 is 64 KiB, and 8192 is 256 MiB.
void Op(benchmark::State& state, Tensor (*op)(const Tensor&, const Tensor&, const Tensor&)) {
  const std::unique_ptr<Context> context = Cpus(1);
  const int64_t side = state.range(0);
  const Tensor a = Random(*context, 0, {side, side});
  const Tensor b = Random(*context, 0, {side, side});
  const Tensor row = Random(*context, 0, {side});
  if (side < 8192 || state.name().find("matmul") == std::string::npos)
    benchmark::DoNotOptimize(op(a, b, row));
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(op(a, b, row));
  Finish(state, *context);
}

#define TESSERA_OP(name, ...)                                                       \
  BENCHMARK_CAPTURE(Op, name,                                                       \
                    [](const Tensor& a, [[maybe_unused]] const Tensor& b,           \
                       [[maybe_unused]] const Tensor& row) { return __VA_ARGS__; }) \
      ->Arg(128)                                                                    \
      ->Arg(512)                                                                    \
      ->Arg(2048)                                                                   \
      ->Arg(8192)                                                                   \
      ->UseRealTime()

TESSERA_OP(add, a + b);
TESSERA_OP(bias_add, BiasAdd(a, row));
TESSERA_OP(scale, a * 2);
TESSERA_OP(relu, Relu(a));
TESSERA_OP(exp, Exp(a));
TESSERA_OP(tanh, Tanh(a));
TESSERA_OP(gelu, Gelu(a));
TESSERA_OP(sum, Sum(a));
TESSERA_OP(sum_of_rows, Sum(a, {1}));
TESSERA_OP(sum_of_columns, Sum(a, {0}));
TESSERA_OP(max_of_rows, Max(a, {1}));
TESSERA_OP(softmax, Softmax(a));
TESSERA_OP(transpose, Transpose(a));
TESSERA_OP(matmul, MatMul(a, b));

// All members, from one thread.
void AllReduceOf(benchmark::State& state) {
  const auto members = static_cast<int>(state.range(0));
  const std::unique_ptr<Context> context = Cpus(members);
  std::vector<Tensor> inputs;
  inputs.reserve(members);
  for (int i = 0; i < members; ++i) inputs.push_back(Random(*context, i, {state.range(1) / 4}));
  const auto round = [&] {
    for (const Tensor& input : inputs)
      benchmark::DoNotOptimize(AllReduce(input, {.group_size = members}));
  };
  round();
  for ([[maybe_unused]] auto iteration : state) round();
  Finish(state, *context);
}
BENCHMARK(AllReduceOf)->ArgsProduct({{2, 8, 64}, {KiB(1)}})->Args({2, MiB(64)})->UseRealTime();

void CopyOf128MiB(benchmark::State& state) {
  const std::vector<char> from(MiB(128), 1);
  std::vector<char> to(MiB(128), 2);
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(std::memcpy(to.data(), from.data(), from.size()));
    benchmark::ClobberMemory();
  }
}
BENCHMARK(CopyOf128MiB)->UseRealTime();

}  // namespace
}  // namespace tessera

BENCHMARK_MAIN();
