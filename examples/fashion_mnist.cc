// Trains on Fashion-MNIST (Zalando Research) or MNIST, on any devices. For several processes, start
// it with `tessera launch`, torchrun, mpirun or srun, or pass --strategy ddp_spawn.
#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "tessera/examples/fashion_models.h"

namespace fashion {
namespace {

constexpr int kGlobalBatch = 256;

// Copies of the data set name their files in several ways.
absl::StatusOr<ts::Tensor> LoadFile(ts::Context& context, const std::string& stem,
                                    const std::string& kind) {
  for (const std::string& path :
       {stem + "-" + kind, stem + "-" + kind + ".gz", stem + "." + kind}) {
    if (std::error_code error; std::filesystem::is_regular_file(path, error))
      return ts::LoadIdx(context, path);
  }
  return absl::NotFoundError("There is no " + stem + "-" + kind +
                             ", gzipped or not. Give --data the folder of the four IDX files.");
}

absl::StatusOr<Batch> LoadPart(ts::Context& context, const std::string& stem) {
  const absl::StatusOr<ts::Tensor> images = LoadFile(context, stem + "-images", "idx3-ubyte");
  const absl::StatusOr<ts::Tensor> labels = LoadFile(context, stem + "-labels", "idx1-ubyte");
  if (!images.ok() || !labels.ok()) return (images.ok() ? labels : images).status();
  return Batch{ts::Cast(ts::Reshape(*images, {images->shape()[0], 784}), ts::DType::kFloat32) / 255,
               ts::Cast(*labels, ts::DType::kInt64)};
}

absl::Status Train(const ts::Model<Batch>& model, const std::string& data,
                   const ts::TrainerOptions& options) {
  const auto context = ts::Context::FromEnvironment();
  if (!context.ok()) return context.status();
  const auto trainer = ts::Trainer::Create(**context, options);
  if (!trainer.ok()) return trainer.status();
  const absl::StatusOr<Batch> training = LoadPart(**context, data + "/train");
  const absl::StatusOr<Batch> test = LoadPart(**context, data + "/t10k");
  if (!training.ok() || !test.ok()) return (training.ok() ? test : training).status();

  const ts::Strategy& strategy = (*trainer)->strategy();
  const int batch_size = std::max(1, kGlobalBatch / strategy.world_size());
  const absl::Status fitted =
      (*trainer)->Fit(model, ts::Loader(*training, {.batch_size = batch_size, .shuffle = true}));
  if (!fitted.ok()) return fitted;
  const absl::StatusOr<ts::Scalars> results =
      (*trainer)->Validate(model, ts::Loader(*test, {.batch_size = 1000}));
  if (!results.ok() || strategy.first_rank() != 0) return results.status();
  std::cout << strategy.name() << " on " << strategy.world_size() << " x " << strategy.root_device()
            << "\n";
  for (const auto& [name, value] : *results) std::cout << name << "=" << value << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace fashion

int main(int argc, char** argv) {
  // `bazel run` starts a program in a folder of its own.
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  std::string data;
  std::string model = "autoencoder";
  std::string devices = "auto";
  std::string logs;
  tessera::TrainerOptions options = {.max_epochs = 5, .trace = true};
  CLI::App app("Trains a small model on Fashion-MNIST or MNIST.");
  app.add_option("--data", data, "The folder of the IDX files")->required();
  app.add_option("--model", model)->check(CLI::IsMember({"autoencoder", "classifier", "convnet"}));
  app.add_option("--accelerator", options.strategy.accelerator,
                 "auto, cpu, gpu, or the type of a plug-in that TESSERA_CONFIG names");
  app.add_option("--devices", devices, "A count, a list such as 0,2, or auto");
  app.add_option("--epochs", options.max_epochs);
  app.add_option("--strategy", options.strategy.name);
  app.add_option("--precision", options.strategy.precision);
  app.add_option("--seed", options.strategy.seed);
  app.add_option("--logs", logs,
                 "A folder for metrics and checkpoints; without it, nothing is written");
  CLI11_PARSE(app, argc, argv);
  if (folder != nullptr) data = std::filesystem::path(folder) / data;
  options.strategy.devices = devices;
  options.default_root_dir = logs;
  options.enable_logger = options.enable_checkpointing = !logs.empty();

  absl::Status status;
  if (model == "autoencoder") status = fashion::Train(fashion::Autoencoder(), data, options);
  if (model == "classifier") status = fashion::Train(fashion::Classifier(), data, options);
  if (model == "convnet")
    status = fashion::Train(fashion::ConvolutionalClassifier(), data, options);
  if (!status.ok()) std::cerr << "fashion_mnist: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
