// Trains a small classifier on two replicas, resumes it from a checkpoint, and reloads its weights.
//   data_parallel_job FOLDER                                 two virtual CPUs
//   TESSERA_EMULATE_GPUS=2x1GiB data_parallel_job FOLDER     two GPUs
//   tessera launch -n 2 -- data_parallel_job FOLDER          two processes
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tessera/train.h"

namespace {

namespace fs = std::filesystem;
namespace ts = tessera;

constexpr int kReplicas = 2;
constexpr int kEpochs = 6;
constexpr int kPauseAfter = 3;

void Check(bool holds, const std::string& otherwise) {
  if (holds) return;
  std::cerr << "data_parallel_job: " << otherwise << "\n";
  std::exit(1);
}
void Check(const absl::Status& status) { Check(status.ok(), status.ToString()); }
template <typename T>
T Value(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

struct Batch {
  ts::Tensor points;
  ts::Tensor labels;
};

// The class is whether a point's coordinates agree in sign, which no linear model can learn.
Batch MakeData(ts::Context& context, int64_t rows, uint64_t seed) {
  const ts::DeviceScope on(context, "CPU:0");
  const ts::Tensor points = ts::Generator(seed).Normal({rows, 2});
  return {points, ts::Cast(ts::Prod(points, {1}) > 0, ts::DType::kInt64)};
}

class Classifier : public ts::Model<Batch> {
 public:
  ts::Tensor Logits(const ts::Tensor& points) const { return net_(points); }

  // The default ValidationStep reports these as val_loss and val_accuracy.
  ts::Tensor TrainingStep(const Batch& batch, ts::Metrics& metrics) const override {
    const ts::Tensor logits = Logits(batch.points);
    metrics["accuracy"] = ts::Accuracy(logits, batch.labels);
    return ts::CrossEntropyLoss(logits, batch.labels);
  }
  ts::Optimizer MakeOptimizer() const override { return ts::Adam(parameters()); }

 private:
  ts::Sequential net_ =
      Register("net", ts::Sequential(ts::Linear(2, 32), ts::Relu, ts::Linear(32, 2)));
};

// The rate depends on the epoch alone, because checkpoints do not hold a callback's state.
struct Decay : ts::Callback {
  absl::Status OnEpochStart(ts::Trainer& trainer) override {
    ++epochs_seen;
    const double rate = 0.05 * std::pow(0.7, trainer.progress().epoch);
    return trainer.strategy().optimizers().front().SetLearningRate(rate);
  }
  absl::Status OnLog(ts::Trainer& trainer, ts::Scalars& more) override {
    more["learning_rate"] = trainer.strategy().optimizers().front().learning_rate();
    return absl::OkStatus();
  }
  int epochs_seen = 0;
};

}  // namespace

int main(int argc, char** argv) {
  Check(argc == 2, "usage: data_parallel_job FOLDER");
  const fs::path folder = argv[1];
  const auto context = Value(ts::Context::FromEnvironment());
  const auto decay = std::make_shared<Decay>();
  ts::TrainerOptions options = {.strategy = {.devices = kReplicas, .seed = 7},
                                .max_epochs = kPauseAfter,
                                .default_root_dir = folder,
                                .log_every_n_steps = 8,
                                .callbacks = {decay}};
  auto trainer = Value(ts::Trainer::Create(*context, options));
  Check(trainer->strategy().world_size() == kReplicas, "there are not two replicas");
  const int rank = trainer->strategy().first_rank();

  const Batch held_out = MakeData(*context, 256, 2);
  const ts::Loader training(MakeData(*context, 1024, 1), {.batch_size = 32, .shuffle = true});
  const ts::Loader validation(held_out, {.batch_size = 64});
  Check(trainer->Fit(Classifier(), training, validation));
  const fs::path run = trainer->run_dir();

  // A new Trainer and a new model, so that only the checkpoint carries the progress over.
  options.max_epochs = kEpochs;
  trainer = Value(ts::Trainer::Create(*context, options));
  const Classifier model;
  Check(trainer->Fit(model, training, validation, {.resume_from = run / "last.safetensors"}));
  Check(decay->epochs_seen == kEpochs, "resuming repeated or skipped epochs");
  Check(fs::equivalent(trainer->run_dir(), run), "the resumed run left its folder");
  if (rank == 0) Check(fs::file_size(run / "metrics.csv") > 0, "the log is empty");

  const double accuracy = Value(trainer->Validate(model, validation)).at("val_accuracy");
  Check(accuracy > 0.9, "the model did not learn");

  // A file for each process, so that none has to wait for another's write.
  const fs::path weights = run / ("weights_" + std::to_string(rank) + ".safetensors");
  Check(ts::SaveWeights(model, weights));
  const Classifier reloaded;
  Check(ts::LoadWeights(*context, reloaded, weights));

  const ts::DeviceScope on(*context, "CPU:0");
  const ts::Tensor logits = reloaded.Logits(held_out.points);
  Check(Value(logits.ToVector<float>()) == Value(model.Logits(held_out.points).ToVector<float>()),
        "the reloaded model disagrees");
  Check(Value(ts::Accuracy(logits, held_out.labels).Item<float>()) > 0.9,
        "the reloaded model is inaccurate");

  if (rank == 0) {
    std::cout << trainer->strategy().name() << " on " << trainer->strategy().root_device()
              << ": accuracy " << accuracy << "\n";
  }
  return 0;
}
