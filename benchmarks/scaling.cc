// Time and memory for each kind of input at a large usual size, and at ten times that.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "benchmarks/timing.h"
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
      {"images in an IDX file", 60000, ts::ReadImages}};
  for (const auto& [what, usual, prepare] : inputs) {
    for (const int factor : {1, 10}) {
      const std::string name = std::to_string(usual) + " " + what + "/" + std::to_string(factor);
      // A process for each, so that none inherits another's heap.
      if (fork() == 0) _exit(ts::Measure(name, prepare(usual * factor)));
      if (int status = 0; wait(&status) < 0 || status != 0) return 1;
    }
  }
}
