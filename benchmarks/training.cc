// The autoencoder at a batch of 256. peers/training.py does the same work. Usage: training cpu|gpu
#include <iostream>

#include "benchmarks/timing.h"
#include "tessera/examples/fashion_models.h"

namespace tessera {
namespace {

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::_Exit(1);
}

void Steps(Context& context) {
  const DeviceScope on(context, "GPU:0");
  const Tensor images = Generator(1).Uniform({256, 784});
  const auto make_step = [&] {
    const fashion::Autoencoder model;
    Require(model.Initialize(context));
    Require(model.MoveTo(context, "GPU:0"));
    std::vector<GradientTape::Source> sources;
    for (const auto& [name, parameter] : model.parameters())
      sources.emplace_back(parameter.variable());
    return [model, sources, optimizer = model.MakeOptimizer(), images] {
      GradientTape tape;
      Require(optimizer.Step(tape.Gradient(model.Loss(images), sources)));
    };
  };
  timing::Race(
      {{"tessera/eager step", make_step()}, {"tessera/traced step", Function(make_step())}}, 200,
      [&] { Require(context.Sync()); });

  constexpr int64_t kSteps = 3000;
  const Loader<fashion::Batch> loader(kSteps * 256,
                                      [&](auto) { return fashion::Batch{images, {}}; },
                                      {.batch_size = 256, .prefetch = 0});
  const auto fit = [&] {
    const TrainerOptions options = {
        .strategy = {.devices = 1}, .max_epochs = 1, .trace = true, .barebones = true};
    Require(Trainer::Create(context, options).value()->Fit(fashion::Autoencoder(), loader));
  };
  timing::Report("tessera/trainer step", timing::Seconds(fit) / kSteps);
}

// Each slice takes half of the batch, and they average their gradients.
void StepsOnTwoSlices() {
  Context context;
  Require(context.SetVirtualDeviceConfiguration("GPU:0", {{GiB(1)}, {GiB(1)}}));
  const DeviceScope on(context, "GPU:0");
  for (const int slices : {1, 2}) {
    const Tensor images = Generator(1).Uniform({256 / slices, 784});
    const auto seconds_for = [&](int64_t steps) {
      const Loader<fashion::Batch> loader(steps * 256,
                                          [&](auto) { return fashion::Batch{images, {}}; },
                                          {.batch_size = 256 / slices, .prefetch = 0});
      const TrainerOptions options = {
          .strategy = {.devices = slices}, .max_epochs = 1, .trace = true, .barebones = true};
      return timing::Seconds([&] {
        Require(Trainer::Create(context, options).value()->Fit(fashion::Autoencoder(), loader));
      });
    };
    seconds_for(10);
    timing::Report("tessera/step on " + std::to_string(slices),
                   (seconds_for(4000) - seconds_for(1000)) / 3000);
  }
}

void Epochs(Context& context) {
  constexpr int kEpochs = 5;
  const DeviceScope on(context, "CPU:0");
  const Loader loader(fashion::Batch{Generator(1).Uniform({60000, 784}), {}},
                      {.batch_size = 256, .shuffle = true, .prefetch = 0});
  const auto fit = [&] {
    const TrainerOptions options = {.strategy = {.accelerator = "cpu"},
                                    .max_epochs = kEpochs,
                                    .trace = true,
                                    .barebones = true};
    Require(Trainer::Create(context, options).value()->Fit(fashion::Autoencoder(), loader));
  };
  timing::Report("tessera/epoch", timing::Seconds(fit) / kEpochs);
}

}  // namespace
}  // namespace tessera

int main(int argc, char** argv) {
  tessera::Context context;
  if (argc > 1 && std::string(argv[1]) == "gpu") {
    tessera::Steps(context);
    tessera::StepsOnTwoSlices();
  } else {
    tessera::Epochs(context);
  }
}
