// An app's own op, with a CPU kernel, a CUDA kernel (softplus.cu) and a gradient.
#include <iostream>

#include "softplus.h"
#include "tessera/tessera.h"

namespace {

namespace ts = tessera;

absl::Status SoftplusOnCpu(const ts::KernelContext& context) {
  const float* x = context.input(0).as<float>();
  float* y = context.output().as<float>();
  context.ParallelFor(context.output().size(), 8192, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) y[i] = Softplus(x[i]);
  });
  return absl::OkStatus();
}

constexpr ts::OpDef kSoftplus = {
    .name = "Softplus",
    .dtypes = {ts::DType::kFloat32},
    .infer = [](ts::ShapeContext& c) { return c.AddOutput(c.input(0).dtype, c.input(0).shape); },
    .cpu = {SoftplusOnCpu},
#ifdef WITH_CUDA
    .cuda = {SoftplusOnCuda},
#endif
    .gradient = [](const ts::GradientContext& c) -> ts::Gradients {
      return {c.dy() * ts::Sigmoid(c.inputs[0])};
    }};

absl::Status Run() {
  if (absl::Status status = ts::RegisterOp(kSoftplus); !status.ok()) return status;
  const auto context = ts::Context::FromEnvironment();
  if (!context.ok()) return context.status();
  const ts::Variable x(ts::Constant(**context, {-20.f, 0.f, 20.f}));
  ts::GradientTape tape;
  const ts::Tensor y = ts::Execute("Softplus", {x})[0];
  const ts::Tensor slope = tape.Gradient(y, x);
  std::cout << y << "\n" << slope << "\n";
  const absl::StatusOr<float> total = ts::Sum(y + slope).Item<float>();
  if (!total.ok()) return total.status();
  return std::abs(*total - (21.5 + M_LN2)) < 1e-4 ? absl::OkStatus()
                                                  : absl::InternalError("wrong values");
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
