#include "absl/strings/ascii.h"
#include "tessera/testing.h"
#include "tessera/train.h"
#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

DeviceRequest ToRequest(const Json& devices) {
  if (devices.is_string()) return devices.get<std::string>();
  return devices.is_array() ? DeviceRequest(devices.get<std::vector<int>>())
                            : DeviceRequest(devices.get<int>());
}

// Notes the dtypes that it sees.
class Observer : public Model<std::map<std::string, Tensor>> {
  using Batch = std::map<std::string, Tensor>;

 public:
  explicit Observer(Json& seen) : seen_(seen) {}

  Batch TransferBatch(Batch batch, std::string_view device) const override {
    for (const auto& [name, tensor] : batch) seen_[name] = DTypeName(tensor.dtype());
    return Model::TransferBatch(std::move(batch), device);
  }
  Tensor TrainingStep(const Batch& batch, Metrics&) const override {
    const Tensor output = linear_(batch.at("float32_input"));
    seen_["parameters"] = DTypeName(parameters()[0].parameter.Read().dtype());
    seen_["linear_output"] = DTypeName(output.dtype());
    return Mean(output);
  }
  Optimizer MakeOptimizer() const override { return Sgd(parameters()); }

 private:
  Json& seen_;
  Linear linear_ = Register("linear", Linear(2, 2));
};

}  // namespace

void ReplayDevices(const Json& test) {
  Context context = MakeTestContext({std::vector(test.at("gpus").get<size_t>(), GiB(16))});
  const absl::StatusOr<Cluster> cluster = DetectCluster(test.at("env").get<Environment>(), "host");
  Require(cluster.status());
  const absl::StatusOr<DeviceChoice> choice = ChooseDevices(
      context, test.at("accelerator").get<std::string>(), ToRequest(test.at("devices")), *cluster);
  if (CompareStatus(choice.status(), test, "the choice")) return;
  const std::string accelerator =
      choice->type == "GPU" ? "cuda" : absl::AsciiStrToLower(choice->type);
  const auto name = [&](int number) {
    return accelerator == "cpu" ? accelerator : accelerator + ":" + std::to_string(number);
  };
  Json result = {{"accelerator", accelerator},
                 {"root_device", name(choice->root)},
                 {"environment", cluster->launcher}};
  for (const int number : choice->numbers) result["devices"].push_back(name(number));
  Compare(result, test, "the choice");
}

void ReplayPrecision(const Json& test) {
  Context context = MakeTestContext({});
  const Json& precision = test.at("precision");
  const auto trainer = Trainer::Create(
      context, {.strategy = {.accelerator = test.at("accelerator"),
                             .precision = precision.is_string() ? precision.get<std::string>()
                                                                : precision.dump(),
                             .cluster = Cluster()},
                .fast_dev_run = 1,
                .barebones = true});
  if (CompareStatus(trainer.status(), test, "the Trainer")) return;
  const DeviceScope on(context, "CPU:0");
  const std::map<std::string, Tensor> data = {{"float32_input", Fill({1, 2}, 1)},
                                              {"float64_input", Fill({1, 2}, 1, DType::kFloat64)},
                                              {"int64_input", Fill({1, 2}, 1, DType::kInt64)}};
  Json seen = {{"precision", (*trainer)->strategy().precision().name}};
  Require((*trainer)->Fit(Observer(seen), Loader(data, {})));
  Compare(seen, test, "the step");
}

}  // namespace tessera::conformance
