// A small model and data set that the tests share.
#pragma once

#include <fstream>
#include <sstream>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"
#include "tessera/train.h"

namespace tessera {

struct Rows {
  Tensor x;
  Tensor y;
};

class Toy : public Model<Rows> {
 public:
  explicit Toy(double dropout = 0)
      : net(Register("net", Sequential(Linear(4, 8), Tanh, Dropout(dropout), Linear(8, 2)))) {}

  Tensor TrainingStep(const Rows& batch, Metrics& metrics) const override {
    if (on_step) on_step(batch);
    metrics["mean_x"] = Mean(batch.x);
    return MseLoss(net(batch.x), batch.y);
  }
  Optimizer MakeOptimizer() const override { return Adam(parameters(), {.learning_rate = 0.02}); }

  Sequential net;
  std::function<void(const Rows&)> on_step;
};

inline Rows ToyRows(Context& context, int64_t count) {
  const DeviceScope on(context, "CPU:0");
  const Tensor x = Generator(7).Normal({count, 4});
  return {x, Slice(x, {0, 0}, {-1, 2}) * 0.5 - Slice(x, {0, 2}, {-1, 2})};
}

inline Doubles Weights(const Module& module, size_t copy = 0) {
  Doubles all;
  for (const auto& [name, parameter] : module.parameters()) {
    const Doubles values = Values(parameter.copies().at(copy).Read());
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

inline std::string Contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

struct Recording : Logger {
  absl::Status Log(int64_t step, const Scalars& scalars) override {
    logged[step].insert(scalars.begin(), scalars.end());
    return absl::OkStatus();
  }
  std::map<int64_t, Scalars> logged;
};

struct AfterEachStep : Callback {
  explicit AfterEachStep(std::function<void(Trainer&)> call) : call(std::move(call)) {}
  absl::Status OnStepEnd(Trainer& trainer) override {
    call(trainer);
    return absl::OkStatus();
  }
  std::function<void(Trainer&)> call;
};

class TrainTest : public HardwareTest {
 protected:
  void SetUp() override {
    HardwareTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    // The CPU is left for the strategy to split.
    if (!on_cpu()) {
      ASSERT_OK(context_->SetVirtualDeviceConfiguration(
          "GPU:0", std::vector<VirtualDevice>(3, {MiB(128), MiB(0)})));
    }
    root_ = WriteFile("root" + std::to_string(runs_++), "") + ".d";
  }

  TrainerOptions On(int devices) const {
    return {.strategy = {.accelerator = type(), .devices = devices, .bucket_bytes = 64},
            .max_epochs = 2,
            .default_root_dir = root_};
  }
  absl::Status Fit(const Toy& model, const TrainerOptions& options, int64_t batch_size,
                   int64_t rows = 36) {
    absl::StatusOr<std::unique_ptr<Trainer>> made = Trainer::Create(*context_, options);
    if (!made.ok()) return made.status();
    trainer_ = *std::move(made);
    return trainer_->Fit(
        model, Loader(ToyRows(*context_, rows), {.batch_size = batch_size, .shuffle = true}),
        Loader(ToyRows(*context_, 10), {.batch_size = 3}), {std::exchange(resume_next_from_, "")});
  }

  std::string root_;
  std::string resume_next_from_;
  std::unique_ptr<Trainer> trainer_;

 private:
  static inline int runs_ = 0;
};

}  // namespace tessera
