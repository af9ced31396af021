// An app that knows tessera only as a dependency.
#include <iostream>

#include "tessera/testing.h"
#include "tessera/train.h"

namespace ts = tessera;

struct Line : ts::Model<ts::Tensor> {
  ts::Tensor TrainingStep(const ts::Tensor& x, ts::Metrics&) const override {
    return ts::MseLoss(layer(x), x);
  }
  ts::Optimizer MakeOptimizer() const override { return ts::Sgd(parameters()); }
  ts::Linear layer = Register("layer", ts::Linear(64, 64));
};

int main() {
  ts::Context context = ts::MakeTestContext({{ts::GiB(16)}});
  const ts::DeviceScope on(context, "CPU:0");
  const ts::Tensor ones = ts::Fill({64, 64}, 1);
  const ts::Function square([](const ts::Tensor& x) { return ts::MatMul(x, x); });
  std::cout << ts::Max(square(ones)).Item<float>().value() << " "
            << ts::Trainer::Create(context, {.fast_dev_run = 2})
                   .value()
                   ->Fit(Line(), ts::Loader(ones, {}))
            << "\n";
}
