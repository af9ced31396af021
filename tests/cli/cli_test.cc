#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "tessera/base/text_file.h"
#include "tessera/tests/support/matchers.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

// Real cards and other processes' slices are hidden, so that the tests do the same on every
// machine.
Outcome Tessera(const std::string& arguments, std::vector<std::string> environment = {}) {
  environment.emplace_back("CUDA_VISIBLE_DEVICES=");
  environment.emplace_back("TESSERA_REGISTRY=/nonexistent");
  return Process(absl::StrSplit("cli/tessera " + arguments, ' ', absl::SkipEmpty()), environment)
      .Wait();
}

json JsonOf(const std::string& arguments, const std::vector<std::string>& environment = {}) {
  const Outcome outcome = Tessera(arguments + " --json", environment);
  EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
  return json::parse(outcome.out);
}

TEST(Cli, DevicesSaysWhyItFindsNoGpuAndMarksEmulatedOnes) {
  EXPECT_THAT(Tessera("devices").out,
              AllOf(HasSubstr("/physical_device:CPU:0"), HasSubstr("No GPU: ")));
  EXPECT_THAT(Tessera("devices --emulate-gpus 2x16GiB").out,
              AllOf(HasSubstr("/physical_device:GPU:1  emulated GPU"), HasSubstr("16 GiB"),
                    HasSubstr("132 SMs in groups of 8")));
}

TEST(Cli, CheckVerifiesEachType) {
  EXPECT_THAT(Tessera("check --split CPU:0=2").out,
              AllOf(HasSubstr("/device:CPU:1"), HasSubstr("GB/s"), HasSubstr("OK")));
  const json result =
      JsonOf("check --split cpu:0=3 --split gpu:0=1m,10", {"TESSERA_EMULATE_GPUS=2x1g"});
  EXPECT_EQ(result["all_reduce"][0]["members"], 3);
  EXPECT_EQ(result["all_reduce"][1]["members"], 3);
  EXPECT_GT(result["all_reduce"][1]["gigabytes_per_second"], 0);
}

TEST(Scenario, SixteenSlicesOfEightLargeEmulatedGpusPassCheckInUnder1GiB) {
  const Outcome outcome = Tessera("check --emulate-gpus 8x80GiB --split GPU:*=40GiB,40GiB --json");
  ASSERT_EQ(outcome.exit_status, 0) << outcome.err;
  EXPECT_EQ(json::parse(outcome.out)["all_reduce"][1]["members"], 16);
  EXPECT_LT(outcome.peak_resident_bytes, GiB(1));
}

TEST(Cli, PlanCombinesAFileWithFlagsForAnotherMachine) {
  const std::string machine =
      WriteFile("m.json", Tessera("devices --json --emulate-gpus 3x16GiB").out);
  const std::filesystem::path config = WriteFile(
      "robot.json",
      R"({"devices": [{"name": "GPU:2", "virtual_devices": [{"memory_limit": "25%", "sm_count": 30}]}]})");
  const json plan = JsonOf("plan robot.json --visible GPU:0,GPU:2 --growth --machine " + machine,
                           {"BUILD_WORKING_DIRECTORY=" + config.parent_path().string()});
  ASSERT_EQ(plan["logical_devices"].size(), 3);
  const json& slice = plan["logical_devices"][2];
  EXPECT_EQ(slice["name"], "/device:GPU:1");
  EXPECT_EQ(slice["physical_device"], "/physical_device:GPU:2");
  EXPECT_EQ(slice["memory_limit_bytes"], GiB(4));
  EXPECT_EQ(slice["sm_count_asked"], 30);
  EXPECT_EQ(slice["sm_count"], 32);
  EXPECT_EQ(plan["unclaimed"][2]["memory_bytes"], GiB(12));
  EXPECT_EQ(plan["unclaimed"][2]["sm_count"], 100);
  EXPECT_EQ(JsonOf("plan --machine " + machine,
                   {"TESSERA_CONFIG=" + config.string()})["logical_devices"][3]["sm_count"],
            32);
}

TEST(Cli, PlanWritesAndReadsConfigProtoButOverwritesNoConfig) {
  const std::string plan = "plan --emulate-gpus 16GiB ";
  EXPECT_THAT(Tessera(plan + "--split GPU:0=2x1GiB --tf-proto").out,
              HasSubstr("memory_limit_mb: 1024"));
  for (const char* name : {"c.pb", "c.pbtxt"}) {
    const std::string path = WriteFile(name, "");
    ASSERT_EQ(Tessera(plan + "--split GPU:0=2x1GiB --tf-proto " + path).exit_status, 0);
    EXPECT_EQ(JsonOf(plan + path)["logical_devices"][2]["memory_limit_bytes"], GiB(1));
  }
  const std::string own = WriteFile("own.txtpb", "soft_placement: true");
  EXPECT_EQ(Tessera(plan + "--tf-proto " + own).exit_status, 2);
  EXPECT_EQ(internal::ReadFile(own).value(), "soft_placement: true");
}

TEST(Cli, StatsLeadsWithTelemetryAndRepeats) {
  const std::string stats = "stats --emulate-gpus 1GiB --split GPU:0=64MiB ";
  EXPECT_THAT(Tessera(stats).out, testing::StartsWith("GPU:0  emulated GPU"));
  const json gpu = JsonOf(stats)["logical_devices"][1]["stats"];
  EXPECT_EQ(gpu["reserved_bytes.all.current"], MiB(64));
  EXPECT_EQ(gpu["memory.free (MB)"], 960);
  EXPECT_FALSE(gpu.contains("fan.speed (%)"));
  EXPECT_THAT(Tessera(stats + "--prometheus").out, HasSubstr("tessera_memory_used_mb{"));
  const std::string csv = Tessera(stats + "--csv --watch 10ms --samples 3").out;
  EXPECT_EQ(std::vector<std::string>(absl::StrSplit(csv, "memory.used (MB),64\n")).size(), 4);
  EXPECT_EQ(csv.rfind("time,device"), 0);
}

TEST(Cli, BadInputExitsWith2AndNamesTheRemedy) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "name a command"},
      {"chek", "Did you mean \"check\"?"},
      {"plan --spilt CPU:0=2", "Did you mean \"--split\"?"},
      {"plan --split CPU:0", "CPU:0=4"},
      {"plan --split CPU:0=0", "Give 1 to"},
      {"check --split GPU:0=1GiB --json", "unknown device GPU:0"},
      {"plan --emulate-gpus 16GiB --split GPU:0=2", "2x1GiB"},
      {"plan --emulate-gpus 16GiB --split GPU:0=17GiB", "At most 16 GiB"},
      {"plan --emulate-gpus 0x1GiB", "4x16GiB"},
      {"plan /no/such.json", "/no/such.json"},
      {"plan " + WriteFile("stray.pbtxt", "devices { name: 'CPU:0' } allow_soft_placement: true"),
       "soft_placement\"?"},
      {"stats --watch soon", "500ms"},
      {"stats --json --csv", "excludes"}};
  for (const auto& [arguments, words] : cases) {
    const Outcome outcome = Tessera(arguments);
    EXPECT_EQ(outcome.exit_status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(words)) << arguments;
    EXPECT_EQ(outcome.out, "") << arguments;
  }
}

TEST(Cli, ClusterSaysWhatItFoundAndWhere) {
  const std::vector<std::string> torchrun = {"TORCHELASTIC_RUN_ID=1", "RANK=1", "LOCAL_RANK=1",
                                             "WORLD_SIZE=2", "MASTER_PORT=29500"};
  const json cluster = JsonOf("cluster", torchrun);
  EXPECT_EQ(cluster["environment"], "torchelastic");
  EXPECT_EQ(cluster["rendezvous_port"], 29501);
  EXPECT_EQ(cluster["variables"]["RANK"], "1");
  EXPECT_EQ(JsonOf("cluster --launcher none", torchrun)["world_size"], 1);
  EXPECT_THAT(Tessera("cluster", torchrun).out, HasSubstr("TORCHELASTIC_RUN_ID"));
}

TEST(Launch, CheckSpansAllRanksAndOnlyRank0Prints) {
  const json result =
      JsonOf("launch -n 3 -- cli/tessera check --split CPU:0=2 --emulate-gpus 1GiB");
  EXPECT_EQ(result["world_size"], 3);
  EXPECT_EQ(result["all_reduce"][0]["members"], 6);
  EXPECT_EQ(result["all_reduce"][1]["transport"], "ucc");
}

TEST(Launch, LabelsOutputAndStopsAllWhenOneFails) {
  const std::string script = WriteFile("fails.sh",
                                       "test -n \"$TESSERA_TOKEN\" || exit\n"
                                       "if [ $RANK = 1 ]; then printf cut; exit 7; fi; sleep 600");
  const Outcome outcome = Tessera("launch -n 3 -- sh " + script);
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_EQ(outcome.out, "[1] cut\n");
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 exited with status 7"));
  EXPECT_THAT(Tessera("launch -n 1 -- /no/such").err,
              HasSubstr("[0] tessera: cannot run /no/such"));
}

TEST(Launch, ForwardsSignals) {
  const std::string script = WriteFile(
      "traps.sh", "trap 'echo caught; exit' TERM; kill $PPID; while :; do sleep 0.1; done");
  const Outcome outcome = Tessera("launch -n 1 -- sh " + script);
  EXPECT_EQ(outcome.out, "[0] caught\n");
  EXPECT_THAT(outcome.err, HasSubstr("stopped by the signal"));
}

Outcome Shell(const std::string& script) { return Process({"bash", "-c", script}).Wait(); }

TEST(Launch, KeepsIgnoredSignalsIgnored) {
  const Outcome outcome = Shell(
      "trap '' HUP CHLD; exec cli/tessera launch -n 1 -- sh -c 'kill -HUP $PPID $$; echo alive; "
      "exit 3'");
  EXPECT_EQ(outcome.out, "[0] alive\n");
  EXPECT_THAT(outcome.err, HasSubstr("rank 0 exited with status 3"));
}

TEST(Launch, LeavesRanksTheirGraceAndNoMore) {
  const std::string script = WriteFile(
      "saves.sh", "trap 'sleep 1; echo saved' TERM; kill $PPID; while :; do sleep 0.1; done");
  const Outcome outcome = Tessera("launch -n 1 --grace 3 -- sh " + script);
  EXPECT_EQ(outcome.out, "[0] saved\n");
  EXPECT_THAT(outcome.err, HasSubstr("raise --grace"));
}

TEST(Launch, ObeysASignalWhileItsOutputIsBlockedAndReportsWhatIsLost) {
  const std::string pipe = WriteFile("blocked", "") + ".fifo";
  const Outcome blocked =
      Shell("mkfifo " + pipe + "; exec 3<>" + pipe +
            "; exec cli/tessera launch -n 1 -- sh -c 'yes & sleep 1; kill $PPID; wait' >&3");
  EXPECT_THAT(blocked.err, AllOf(HasSubstr("stopped by the signal"), HasSubstr("standard output")));
  const Outcome full = Shell("cli/tessera launch -n 1 -- echo result >/dev/full");
  EXPECT_EQ(full.exit_status, 1);
  EXPECT_THAT(full.err, HasSubstr("standard output"));
}

TEST(Launch, ARankThatIsShortOfDescriptorsGetsAStatus) {
  int refusals = 0;
  for (int limit = 6; limit <= 36; limit += 2) {
    const std::string script = "ulimit -n " + std::to_string(limit) + "; exec cli/tessera check";
    const Outcome outcome = Tessera("launch -n 2 -- sh " + WriteFile("few.sh", script));
    if (outcome.exit_status == 0) continue;
    ++refusals;
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("ulimit -n"), HasSubstr("exited with status 1")))
        << limit;
    EXPECT_LT(limit, 32);
  }
  EXPECT_GT(refusals, 0);
}

TEST(Cli, SaysWhichLibrariesItFindsAndWhichJobItDoesNotJoin) {
  EXPECT_THAT(Tessera("devices").out, AllOf(HasSubstr("\nNCCL  "), HasSubstr("/libucc.so.1")));
  const std::vector<std::string> plain = {"RANK=1", "WORLD_SIZE=2"};
  const Outcome outcome = Tessera("cluster", plain);
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("TESSERA_LAUNCHER=kubeflow"));
}

TEST(Stats, ANameThatIsCutWithinACharacterLeavesEveryFormatValid) {
  const StatsReport report = {
      .physical = {
          {.device = {.name = "GPU"}, .telemetry = {}, .processes = {{7, "ab\xE8\xAE", 1}}}}};
  EXPECT_THAT(FormatStats(report, StatsFormat::kPrometheus), HasSubstr("process=\"ab\uFFFD\""));
  EXPECT_THAT(FormatStats(report, StatsFormat::kTable), HasSubstr("ab\uFFFD"));
}

TEST(Cli, HasHelpAndVersionAndReportsAFullDisk) {
  EXPECT_THAT(Tessera("--help").out, HasSubstr("  tessera check --split CPU:0=2\n"));
  EXPECT_THAT(Tessera("resize --help").out, testing::Not(HasSubstr("tessera check")));
  EXPECT_EQ(Tessera("--version").out, "tessera " + std::string(kVersion) + "\n");
  EXPECT_EQ(Process({"sh", "-c", "cli/tessera devices >/dev/full"}).Wait().exit_status, 1);
}

}  // namespace
}  // namespace tessera
