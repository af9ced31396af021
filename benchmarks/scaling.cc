// Time and memory for each kind of input at a large usual size, and at ten times that.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "benchmarks/timing.h"
#include "tessera/tests/onnx/builder.h"
#include "tessera/train.h"

namespace tessera {
namespace {

using Work = std::function<absl::Status()>;

const std::string& Scratch() {
  static const std::string path =
      std::filesystem::temp_directory_path() / ("tessera_scaling_" + std::to_string(getpid()));
  return path;
}

Context Host() { return Context({{MakeEmulatedPlatform({{GiB(80)}})}}); }

Config Slices(int count) {
  Config config = {{{.name = "GPU:0"}}};
  for (int i = 0; i < count; ++i)
    config.devices[0].virtual_devices.push_back(
        {.memory_limit = MiB(16), .label = "slice" + std::to_string(i)});
  return config;
}

Work PlanConfig(int slices) {
  return [text = ConfigToJson(Slices(slices)), machine = Host().DescribeMachine()] {
    return Plan(ParseConfig(text).value(), machine).status();
  };
}

Work StartSlices(int slices) {
  return [config = Slices(slices)] {
    Context context = Host();
    const absl::Status status = context.Configure(config);
    return status.ok() ? context.Initialize() : status;
  };
}

Work ReadMachine(int cards) {
  std::ofstream(Scratch()) << MachineToJson(
      Context({{MakeEmulatedPlatform({std::vector(cards, GiB(80))})}}).DescribeMachine());
  return [] { return LoadMachine(Scratch()).status(); };
}

Work ReadRankFile(int hosts) {
  std::ofstream file(Scratch());
  for (int i = 0; i <= hosts; ++i) file << "host" << i << "\n";
  const Environment job = {{"LSB_JOBID", "1"},
                           {"LSB_DJOB_RANKFILE", Scratch()},
                           {"JSM_NAMESPACE_RANK", "0"},
                           {"JSM_NAMESPACE_LOCAL_RANK", "0"},
                           {"JSM_NAMESPACE_SIZE", "2"}};
  return [job] { return DetectCluster(job, "host1").status(); };
}

Work ReadTensors(int count) {
  Context writer = Host();
  const DeviceScope on(writer, "CPU:0");
  const Tensor weight = Fill({64, 64}, 1);
  Archive archive;
  for (int i = 0; i < count; ++i)
    archive.tensors["layers." + std::to_string(i) + ".weight"] = weight;
  SaveSafetensors(archive, Scratch()).IgnoreError();
  return [] {
    Context reader = Host();
    return LoadSafetensors(reader, Scratch()).status();
  };
}

Work ReadImages(int count) {
  const std::string size = {static_cast<char>(count >> 24), static_cast<char>(count >> 16),
                            static_cast<char>(count >> 8), static_cast<char>(count)};
  std::ofstream(Scratch()) << std::string{0, 0, 8, 2} << size << std::string{0, 0, 3, 16}
                           << std::string(count * size_t{784}, 1);
  return [] {
    Context reader = Host();
    return LoadIdx(reader, Scratch()).status();
  };
}

// Traces, compiles and runs a chain in which products keep the other ops from fusing into one.
Work CallFunction(int ops) {
  return [ops] {
    Context context = Host();
    const DeviceScope on(context, "CPU:0");
    Function chain([ops](const Tensor& weight, Tensor x) {
      for (int i = 0; i < ops / 4; ++i) x = Tanh(MatMul(x, weight) * 0.5 + x);
      return x;
    });
    return chain(Fill({16, 16}, 0.1), Fill({4, 16}, 1)).Wait();
  };
}

// Saves a model of dense layers, each of three nodes. The work loads it and calls it twice, since a
// model is compiled for the shapes that come again.
Work CallModel(int layers, int64_t width) {
  OnnxBuilder builder;
  builder.Input("x0", {1, width});
  const std::vector<float> weight(width * width, 0.001F);
  for (int i = 0; i < layers; ++i) {
    const std::string n = std::to_string(i);
    builder.Weight("weight" + n, {width, width}, weight)
        .Node("MatMul", {"x" + n, "weight" + n}, {"product" + n})
        .Node("Add", {"product" + n, "x" + n}, {"sum" + n})
        .Node("Tanh", {"sum" + n}, {"x" + std::to_string(i + 1)});
  }
  const std::string output = "x" + std::to_string(layers);
  std::ofstream(Scratch()) << builder.Output(output).Bytes();
  return [width, output] {
    Context context = Host();
    const DeviceScope on(context, "CPU:0");
    const absl::StatusOr<OnnxModel> model = OnnxModel::Load(context, Scratch());
    absl::Status status = model.status();
    for (int call = 0; call < 2 && status.ok(); ++call) {
      status = (*model)({{"x0", Fill({1, width}, 1)}}).at(output).Wait();
    }
    return status;
  };
}

Work CallLongModel(int nodes) { return CallModel(nodes / 3, 16); }
Work CallHeavyModel(int mebibytes) { return CallModel(mebibytes / 4, 1024); }

double StatusBytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes * 1024;
}

// The memory is how far the resident set rises above where the work found it.
int Measure(const std::string& name, const Work& work) {
  absl::Status status = work();
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
  const double before = StatusBytes("VmRSS:");
  double seconds = timing::Seconds([&] { status.Update(work()); });
  timing::Report("scaling memory/" + name, StatusBytes("VmHWM:") - before);
  for (int i = 0; i < 2; ++i)
    seconds = std::min(seconds, timing::Seconds([&] { status.Update(work()); }));
  timing::Report("scaling time/" + name, seconds);
  std::filesystem::remove(Scratch());
  if (!status.ok()) std::cerr << name << ": " << status << "\n";
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace tessera

int main() {
  namespace ts = tessera;
  const std::tuple<const char*, int, ts::Work (*)(int)> inputs[] = {
      {"slices in a config, planned", 100, ts::PlanConfig},
      {"slices, started and closed", 100, ts::StartSlices},
      {"cards in a machine's file", 100, ts::ReadMachine},
      {"hosts in a rank file", 5000, ts::ReadRankFile},
      {"tensors of 16 KiB in a safetensors file", 1000, ts::ReadTensors},
      {"images in an IDX file", 60000, ts::ReadImages},
      {"ops in a Function, compiled", 2000, ts::CallFunction},
      {"nodes in an ONNX model, loaded and compiled", 3000, ts::CallLongModel},
      {"MiB of weights in an ONNX model, loaded and compiled", 100, ts::CallHeavyModel}};
  for (const auto& [what, usual, prepare] : inputs) {
    for (const int factor : {1, 10}) {
      const std::string name = std::to_string(usual) + " " + what + "/" + std::to_string(factor);
      // A process for each, so that none inherits another's heap.
      if (fork() == 0) _exit(ts::Measure(name, prepare(usual * factor)));
      if (int status = 0; wait(&status) < 0 || status != 0) return 1;
    }
  }
}
