#include "absl/strings/str_split.h"
#include "tessera/config/any_config.h"
#include "tessera/config/selection.h"
#include "tessera/tests/fuzz/target.h"
#include "tessera/train.h"

namespace tessera::fuzz {
namespace {

const Machine& TwoCards() {
  static const Machine machine = [] {
    Machine made = {{{.name = "/physical_device:CPU:0",
                      .type = "CPU",
                      .memory_bytes = GiB(64),
                      .cores = {0, 1, 2, 3},
                      .threads = 4}}};
    for (const int index : {0, 1}) {
      made.devices.push_back({.name = internal::PhysicalDeviceName("GPU", index),
                              .type = "GPU",
                              .index = index,
                              .memory_bytes = GiB(16),
                              .driver_overhead_bytes = GiB(1),
                              .sm_count = 132,
                              .sm_granularity = 8,
                              .sm_groups = 16});
    }
    return made;
  }();
  return machine;
}

constexpr char kJson[] = R"({"version": 1, "devices": [ // Two.
  {"name": "GPU:*", "order": 1, "virtual_devices": [
    {"memory_limit": "2GiB", "sm_count": 32, "priority": -1, "ordinal": 0},
    {"memory_limit": "50%", "memory_reserve": 1024, "priority": 0, "ordinal": 1}]},
  {"name": "CPU:0", "virtual_devices": [{"label": "a", "cores": "0-1"}, {},]}], /* */
  "soft_placement": true, "device_policy": "warn", "intra_op_threads": 2})";
constexpr char kText[] =
    R"(devices { name: "gpu:0" virtual_devices { memory_limit: 1.5GiB } }  # One.
  devices < name: 'GPU:1' visible: false memory_growth: true > log_placement: true)";

void ReadConfig(std::string_view input) {
  internal::IsTfConfigFile("config", input);
  const absl::StatusOr<Config> config = ParseConfig(input);
  if (!Accepted(config.status())) return;
  const absl::StatusOr<Config> again = ParseConfig(ConfigToJson(*config));
  Require(again.ok() && ConfigToJson(*again) == ConfigToJson(*config));
  if (Accepted(Plan(*config, TwoCards()).status()))
    Require(ExportTfConfig(*config, TwoCards()).ok());
}

void ReadConfigProto(std::string_view input) {
  for (const TfConfig::Format format : {TfConfig::Format::kBinary, TfConfig::Format::kText}) {
    const absl::StatusOr<TfConfig> tf = TfConfig::Parse(input, format);
    if (!Accepted(tf.status())) continue;
    const absl::StatusOr<Config> config = ImportTfConfig(*tf, TwoCards());
    if (Accepted(config.status())) Accepted(Plan(*config, TwoCards()).status());
  }
}

void ReadMachine(std::string_view input) {
  const absl::StatusOr<Machine> machine = LoadMachine(AsFile(input));
  if (!Accepted(machine.status())) return;
  for (const char* config : {"{}", kJson, kText})
    Accepted(Plan(*ParseConfig(config), *machine).status());
}

void ReadDeviceName(std::string_view input) {
  const absl::StatusOr<DeviceSpec> spec = DeviceSpec::Parse(input);
  if (Accepted(spec.status())) Require(DeviceSpec::Parse(spec->ToString()).ok());
}

void ReadSize(std::string_view input) {
  Accepted(internal::ParseEmulatedGpus(input).status());
  const absl::StatusOr<MemorySize> size = MemorySize::Parse(input);
  if (Accepted(size.status()))
    Require(MemorySize::Parse(size->ToString()) == size && size->BytesOf(GiB(1)) >= 0);
}

void ReadSelection(std::string_view input) {
  static Context context({{MakeEmulatedPlatform({{GiB(1), GiB(1)}})}});
  Accepted(ChooseDevices(context, "gpu", std::string(input)).status());
  Accepted(internal::SelectDevices(input, TwoCards()).status());
  const absl::StatusOr<std::vector<int>> numbers = internal::ParseNumberList(input);
  if (Accepted(numbers.status()))
    Require(internal::ParseNumberList(internal::FormatNumberList(*numbers)) == numbers);
}

// The input is lines of NAME=VALUE, and LSF's rank file too. Addresses are only parsed.
void ReadNodeList(std::string_view input) {
  Environment environment;
  for (const std::string_view line : absl::StrSplit(input, '\n'))
    environment.insert(
        std::pair<std::string, std::string>(absl::StrSplit(line, absl::MaxSplits('=', 1))));
  environment["LSB_DJOB_RANKFILE"] = AsFile(input);
  const absl::StatusOr<Cluster> cluster = DetectCluster(environment, "host");
  if (Accepted(cluster.status()))
    Require(cluster->rank >= 0 && cluster->rank < cluster->world_size);
}

}  // namespace

std::vector<Target> ConfigTargets() {
  const TfConfig split = {.device_count = {{"CPU", 2}},
                          .visible_device_list = "1",
                          .virtual_devices = {{{512, 1024}, {0, -1}, {0, 1}}}};
  const TfConfig shared = {.per_process_gpu_memory_fraction = 0.5,
                           .allow_growth = true,
                           .num_virtual_devices_per_gpu = 2};
  std::vector<std::string> protos;
  for (const TfConfig::Format format : {TfConfig::Format::kBinary, TfConfig::Format::kText})
    protos.insert(protos.end(), {split.Serialize(format), shared.Serialize(format)});
  return {
      {"config", ReadConfig, {kJson, kText, {"\xFF\xFE{\0}\0", 6}}},
      {"config_proto", ReadConfigProto, protos},
      {"machine", ReadMachine, {MachineToJson(TwoCards())}},
      {"device_name", ReadDeviceName, {"/job:a/replica:0/task:1/device:GPU:2", "cuda:*"}},
      {"size", ReadSize, {"1.5GiB", "2e1 %", "4x16g,512", "4096 bytes"}},
      {"selection", ReadSelection, {"/physical_device:GPU:0-1", "cpu:*", "0-3,8", "0,1", "auto"}},
      {"node_list",
       ReadNodeList,
       {"SLURM_NTASKS=4\nSLURM_PROCID=1\nSLURM_LOCALID=1\nSLURM_NODEID=0\nSLURM_JOB_ID="
        "12345\nSLURM_NODELIST=r[1-2]n[03,07],other",
        "LSB_JOBID=7\nhost\nother\nJSM_NAMESPACE_RANK=0\nJSM_NAMESPACE_LOCAL_RANK=0\nJSM_NAMESPACE_"
        "SIZE=2",
        "OMPI_COMM_WORLD_SIZE=4\nOMPI_COMM_WORLD_RANK=3\nOMPI_COMM_WORLD_LOCAL_RANK=1\nOMPI_COMM_"
        "WORLD_LOCAL_SIZE=2\nMASTER_ADDR=a\nPMIX_NAMESPACE=b",
        "TORCHELASTIC_RUN_ID=a\nRANK=1\nLOCAL_RANK=1\nWORLD_SIZE=2\nMASTER_PORT=9"}}};
}

}  // namespace tessera::fuzz
