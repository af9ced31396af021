// Usage: node_cases DEVICE FOLDER. Runs ONNX's own operator cases, each interpreted, as its trace
// and as a replay. A case must give the right result, or be refused as unimplemented.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "tessera/autodiff/tape.h"
#include "tessera/base/status.h"
#include "tessera/io/onnx/model_file.h"
#include "tessera/ops/math.h"
#include "tessera/runtime/runtime.h"
#include "tessera/tessera.h"

namespace tessera::internal::onnx {
namespace {

namespace fs = std::filesystem;

// Fewer would mean that something is refused which used to work.
constexpr int kLeastPassed = 1000;

absl::StatusOr<Tensor> ReadTensor(const fs::path& path, Device& device) {
  file::Tensor proto;
  std::ifstream stream(path, std::ios::binary);
  const bool is_parsed = proto.ParseFromIstream(&stream);
  const std::optional<DType> dtype = DTypeOfCode(proto.data_type());
  if (!is_parsed || !dtype) return Invalid("cannot read ", path.string());
  TESSERA_ASSIGN_OR_RETURN(const StoredValue stored, ModelFile().Locate(proto, *dtype));
  TESSERA_ASSIGN_OR_RETURN(const Value value, stored.Load(device, std::nullopt));
  return value.On(device, *dtype);
}

// With the tolerances of ONNX's own runner. A 16-bit result may be one step off.
absl::Status Compare(const Tensor& got, const Tensor& want) {
  TESSERA_RETURN_IF_ERROR(got.Wait());
  const absl::Status differs = Invalid("got ", got.ToString(), "\nnot ", want.ToString());
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) return differs;
  double relative = kFloatingTypes.contains(got.dtype()) ? 1e-3 : 0;
  if (got.dtype() == DType::kFloat16) relative = 0x1p-9;
  if (got.dtype() == DType::kBFloat16) relative = 0x1p-6;
  const std::vector<double> a = Cast(got, DType::kFloat64).ToVector<double>().value();
  const std::vector<double> b = Cast(want, DType::kFloat64).ToVector<double>().value();
  for (size_t i = 0; i < a.size(); ++i) {
    const bool is_same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    const bool is_near =
        std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= 1e-7 + relative * std::abs(b[i]);
    if (!is_same && !is_near) return At(absl::StrCat(a[i], " at ", i, " is not ", b[i]), differs);
  }
  return absl::OkStatus();
}

absl::Status RunCase(Context& context, const std::string& device_name, const fs::path& folder) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef device, FindDevice(context, device_name));
  TESSERA_ASSIGN_OR_RETURN(const OnnxModel model,
                           OnnxModel::Load(context, folder / "model.onnx", {device_name}));
  const auto read = [&](const char* kind, size_t i) {
    return ReadTensor(folder / "test_data_set_0" / absl::StrCat(kind, "_", i, ".pb"), *device);
  };
  OnnxModel::Tensors inputs;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    TESSERA_ASSIGN_OR_RETURN(inputs[model.inputs()[i].name], read("input", i));
  }
  for (int call = 0; call < 3; ++call) {
    // Under a tape, the model is interpreted.
    std::optional<GradientTape> tape;
    if (call == 0) tape.emplace();
    const OnnxModel::Tensors outputs = model(inputs);
    for (size_t i = 0; i < model.outputs().size(); ++i) {
      const std::string& name = model.outputs()[i].name;
      TESSERA_ASSIGN_OR_RETURN(const Tensor expected, read("output", i));
      TESSERA_RETURN_IF_ERROR(
          At(absl::StrCat(name, " of call ", call), Compare(outputs.at(name), expected)));
    }
  }
  return context.Sync();
}

// On a card most of the time goes to compiling, so there is a thread for each core.
std::vector<absl::Status> RunInParallel(const std::string& device,
                                        const std::vector<fs::path>& folders) {
  std::vector<absl::Status> statuses(folders.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    const std::unique_ptr<Context> context = Context::FromEnvironment().value();
    for (size_t i = next++; i < folders.size(); i = next++)
      statuses[i] = RunCase(*context, device, folders[i]);
  };
  std::vector<std::jthread> threads(std::max(1U, std::thread::hardware_concurrency()));
  for (std::jthread& thread : threads) thread = std::jthread(work);
  threads.clear();
  return statuses;
}

int RunAll(const std::string& device, const fs::path& root) {
  std::vector<fs::path> folders(fs::directory_iterator(root), {});
  std::ranges::sort(folders);
  const std::vector<absl::Status> statuses = RunInParallel(device, folders);
  int passed = 0;
  int refused = 0;
  int failed = 0;
  for (size_t i = 0; i < folders.size(); ++i) {
    const absl::Status& status = statuses[i];
    if (status.ok()) {
      ++passed;
    } else if (absl::IsUnimplemented(status)) {
      ++refused;
    } else {
      ++failed;
      std::cout << folders[i].filename().string() << ": " << status.message() << "\n";
    }
  }
  std::cout << passed << " passed, " << refused << " refused, " << failed << " failed\n";
  return failed == 0 && passed >= kLeastPassed ? 0 : 1;
}

}  // namespace
}  // namespace tessera::internal::onnx

int main(int argc, char** argv) {
  if (argc == 3) return tessera::internal::onnx::RunAll(argv[1], argv[2]);
  std::cerr << "Usage: node_cases DEVICE FOLDER\n";
  return 2;
}
