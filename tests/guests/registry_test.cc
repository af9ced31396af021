// The registry, with runs on the CPU and apps on emulated GPUs.
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tessera/device/registry/entry_file.h"
#include "tessera/tests/guests/commands.h"
#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

class Registry : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    core_ = Context().ListPhysicalDevices("CPU").front().cores.front();
    on_core_ = "--cores " + std::to_string(core_);
  }

  static Config OnCard(const std::vector<VirtualDevice>& slices) {
    return {.devices = {{.name = "GPU:0", .virtual_devices = slices}}, .machine_wide = true};
  }
  // Each has an emulated card of its own, which the registry takes for the same one.
  static absl::StatusOr<std::unique_ptr<Context>> App(const Config& config) {
    auto context = std::make_unique<Context>(Emulated(1, GiB(1)));
    absl::Status status = context->Configure(config);
    status.Update(context->Initialize());
    if (!status.ok()) return status;
    return context;
  }

  int core_ = 0;
  std::string on_core_;
};

TEST_F(Registry, RunPassesStreamsArgumentsStatusAndSignalsThrough) {
  const Outcome outcome =
      Tessera("run " + on_core_,
              {"sh", "-c", "grep allowed_list /proc/self/status >&2; echo \"$@\"; exit 7", "sh",
               "[a,b]", "--", "--help"});
  EXPECT_EQ(outcome.exit_status, 7);
  EXPECT_EQ(outcome.out, "[a,b] -- --help\n");
  EXPECT_EQ(Tessera("run echo a", {"b"}).out, "a -- b\n");
  EXPECT_THAT(outcome.err, HasSubstr("Cpus_allowed_list:\t" + std::to_string(core_) + "\n"));
  EXPECT_EQ(Tessera("run", {"sh", "-c", "kill -USR1 $$"}).exit_status, 128 + SIGUSR1);
  ExpectFailure(Tessera("run", {"/no/such"}), 127, {"/no/such"});
  ExpectFailure(Tessera("run", {"/"}), 126, {"cannot run"});
}

TEST_F(Registry, RunRefusesBadFlagsBeforeTheProgramStarts) {
  const std::pair<std::string, std::string> cases[] = {{"--cores 8191", "Choose among"},
                                                       {"--cores x", "--cores"},
                                                       {"--memory lots", "--memory"},
                                                       {"--sms 0", "--sms"},
                                                       {"--label a/b", "label"}};
  for (const auto& [flags, word] : cases)
    ExpectFailure(Tessera("run " + flags, {"echo"}), 2, {word});
  ExpectFailure(Tessera("run"), 2, {"PROGRAM"});
  ExpectFailure(Tessera("run --memory 1GiB", {"echo"}), 1, {"no real GPU", "--cores"});
  ExpectFailure(Tessera("run", {"cli/tessera", "run", "--", "echo"}), 1, {"do not nest"});
}

TEST_F(Registry, CoresAndLabelsAreGrantedOnceAndAreFreeAfterAKill) {
  const pid_t pid = Hold("first", on_core_);
  ExpectFailure(Tessera("run " + on_core_, {"echo"}), 1, {"first", std::to_string(pid)});
  ExpectFailure(Tessera("run --label first", {"echo"}), 1, {"in use"});
  const Config pinned = {.devices = {{.name = "CPU:0", .virtual_devices = {{.cores = {core_}}}}},
                         .machine_wide = true};
  EXPECT_FAILS(App(pinned), kResourceExhausted, "first");
  EXPECT_GT(Listed("first")["stats"]["memory_used_bytes"], 0);
  Kill(pid);
  EXPECT_EQ(Tessera("run --label first " + on_core_, {"true"}).exit_status, 0);
  EXPECT_EQ(EntryFiles().size(), 1);
}

TEST_F(Registry, OfManyRunsThatStartAtOnceOneGetsTheCore) {
  const std::string winners = WriteFile("winners", "");
  for (int i = 0; i < 8; ++i) {
    held_.push_back(Start("run " + on_core_, {"sh", "-c", "echo >>$0; exec sleep 600", winners}));
  }
  const auto has_ended = [](const Process& run) {
    siginfo_t info = {};
    return waitid(P_PID, run.pid(), &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
  };
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::count_if(held_, has_ended) == 7 && std::filesystem::file_size(winners) == 1;
  }));
}

TEST_F(Registry, LaunchDividesTheCoresAmongItsRanks) {
  const std::vector<int> cores = Context().ListPhysicalDevices("CPU").front().cores;
  ExpectFailure(Tessera("launch -n 2 " + on_core_, {"echo"}), 2, {"fewer cores"});
  if (cores.size() < 2) GTEST_SKIP() << "This needs two cores.";
  const Outcome outcome = Tessera(absl::StrCat("launch -n 2 --cores ", cores[0], ",", cores[1]),
                                  {"grep", "Cpus_allowed_list", "/proc/self/status"});
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr(absl::StrCat("[0] Cpus_allowed_list:\t", cores[0], "\n")),
                    HasSubstr(absl::StrCat("[1] Cpus_allowed_list:\t", cores[1], "\n"))));
}

TEST_F(Registry, LaunchGivesItsRanksThePortThatPyTorchAsksFor) {
  EXPECT_THAT(Tessera("launch -n 1", {"printenv", "MASTER_PORT"}).out,
              testing::ContainsRegex("] [0-9]+"));
}

TEST_F(Registry, AppsAreNeverGrantedTheSameSmsOrReserve) {
  auto first = App(OnCard({{.memory_limit = MiB(600), .sm_count = 96, .label = "first"}})).value();
  EXPECT_FAILS(App(OnCard({{.memory_limit = MiB(600)}})), kResourceExhausted, "first", "600 MiB");
  EXPECT_FAILS(App(OnCard({{.memory_limit = MiB(8), .sm_count = 40}})), kResourceExhausted, "first",
               "96 SMs");
  const auto second =
      App(OnCard({{.memory_limit = MiB(8), .sm_count = 16}, {.memory_limit = MiB(8)}})).value();
  EXPECT_EQ(second->ListLogicalDevices("GPU")->at(1).sm_count, 132 - 96 - 16);

  const VirtualDevice wide = {.memory_limit = MiB(600), .sm_count = 128, .label = "first"};
  EXPECT_FAILS(first->ReconfigureSlice(wide), kResourceExhausted, "16 SMs");
  EXPECT_EQ(Listed("first")["stats"]["sm_count"], 96);
  Config apart = first->GetConfig().value();
  apart.machine_wide = false;
  ASSERT_OK(first->Reconfigure(apart));
  EXPECT_TRUE(Listed("first").is_null());
  EXPECT_OK(App(OnCard({{.memory_limit = MiB(600), .sm_count = 96}})));
}

TEST_F(Registry, AForkedChildDoesNotKeepItsParentsShare) {
  if (kSanitized) GTEST_SKIP() << "The sanitizers do not support threads before a fork.";
  const Config config = OnCard({{.memory_limit = MiB(600)}});
  int child_lives[2];
  ASSERT_EQ(pipe(child_lives), 0);
  const pid_t parent = fork();
  if (parent == 0) {
    close(child_lives[1]);
    const auto app = App(config);
    char unused = 0;
    if (fork() == 0) _exit(static_cast<int>(read(child_lives[0], &unused, 1)));
    _exit(app.ok() ? 0 : 1);
  }
  int outcome = -1;
  waitpid(parent, &outcome, 0);
  EXPECT_EQ(outcome, 0);
  EXPECT_OK(App(config));
  close(child_lives[1]);
}

TEST_F(Registry, StatsAndPlanShowEverySlice) {
  const auto app =
      App(OnCard({{.memory_limit = MiB(64), .sm_count = 32, .label = "camera"}})).value();
  const DeviceScope on(*app, "camera");
  const Tensor held = Constant(std::vector<float>(1 << 20));
  EXPECT_FAILS(Constant(std::vector<float>(17 << 20)), kResourceExhausted, "camera");
  ASSERT_TRUE(Eventually([&] { return Listed("camera")["stats"]["failed_allocations"] == 1; }));
  const json slice = Listed("camera");
  EXPECT_EQ(slice["pid"], getpid());
  EXPECT_EQ(slice["stats"]["memory_used_bytes"], MiB(4));
  EXPECT_EQ(slice["stats"]["memory_peak_bytes"], MiB(4));
  EXPECT_EQ(slice["stats"]["memory_limit_bytes"], MiB(64));
  EXPECT_THAT(Tessera("stats").out,
              testing::ContainsRegex("camera .* 4 MiB +4 MiB +64 MiB +1 +32"));
  EXPECT_THAT(Tessera("stats --csv").out,
              HasSubstr(",camera,/physical_device:GPU:0,true,sm_count,32\n"));
  EXPECT_THAT(Tessera("stats --prometheus").out,
              HasSubstr("tessera_slice_failed_allocations{label=\"camera\""));
  EXPECT_EQ(app->GetStatsReport()->registered.size(), 2);

  const json left = json::parse(Tessera("plan --emulate-gpus 1GiB --json").out)["unclaimed"][1];
  EXPECT_EQ(left["memory_bytes"], GiB(1) - MiB(64));
  EXPECT_EQ(left["sm_count"], 100);
  ExpectFailure(Tessera("plan --emulate-gpus 1GiB --split GPU:0=1000MiB"), 1, {"camera"});
}

TEST_F(Registry, BusyTimeGrowsWithWork) {
  const auto app = App({.devices = {{.name = "CPU:0",
                                     .virtual_devices = {{.label = "worker"}, {.label = "idle"}}}},
                        .machine_wide = true})
                       .value();
  const DeviceScope on(*app, "worker");
  const Tensor x = Constant(std::vector<float>(1 << 22));
  EXPECT_TRUE(Eventually([&] {
    for (int i = 0; i < 20; ++i) EXPECT_OK(Exp(x));
    return app->GetStatsReport()->registered.at(0).stats.at("busy_seconds") > 0;
  }));
  EXPECT_EQ(Listed("idle")["stats"]["busy_seconds"], 0);
}

TEST_F(Registry, ResizeChangesALiveAppOrSaysWhyNot) {
  const auto app = App(OnCard({{.memory_limit = MiB(8), .label = "camera"}})).value();
  const auto other = App(OnCard({{.memory_limit = MiB(900), .label = "batch"}})).value();
  const DeviceScope on(*app, "camera");
  EXPECT_THAT(Tessera("resize camera --memory 32MiB").out, HasSubstr("32 MiB"));
  const Tensor held = Constant(std::vector<float>(4 << 20));
  EXPECT_OK(held);
  ExpectFailure(Tessera("resize camera --memory 8MiB"), 1, {"16 MiB in use"});
  ExpectFailure(Tessera("resize camera --memory 500MiB"), 1, {"batch", "900 MiB"});
  ExpectFailure(Tessera("resize camera --memory 2GiB"), 2, {"at most"});
  ExpectFailure(Tessera("resize camra --memory 1MiB"), 1, {"camera"});
  EXPECT_EQ(app->GetMemoryInfo("camera")->limit_bytes, MiB(32));
  const auto twin = App(OnCard({{.memory_limit = MiB(8), .label = "camera"}})).value();
  ExpectFailure(Tessera("resize camera --memory 40MiB"), 2, {"--pid"});
}

TEST_F(Registry, AResizeThatWasInterruptedChangesNothing) {
  const auto app = App(OnCard({{.memory_limit = MiB(8), .label = "camera"}})).value();
  const std::string path = EntryFiles().at(0);
  // This is what a command leaves that is killed before the app has seen its request.
  ASSERT_TRUE(internal::registry::ChangeEntry(path, [](internal::registry::Entry& entry) {
    entry.resize = {internal::registry::NewId(), "camera", MiB(32), MiB(32)};
  }));
  ASSERT_TRUE(Eventually([&] {
    const std::optional<internal::registry::Entry> entry = internal::registry::ReadEntry(path);
    return entry && entry->resize.is_taken;
  }));
  EXPECT_EQ(app->GetMemoryInfo("camera")->limit_bytes, MiB(8));
  EXPECT_EQ(Tessera("resize camera --memory 16MiB").exit_status, 0);
  EXPECT_EQ(app->GetMemoryInfo("camera")->limit_bytes, MiB(16));
}

TEST_F(Registry, DamagedAndStaleEntriesHarmNobody) {
  const auto app = App(OnCard({{.memory_limit = MiB(8), .label = "camera"}})).value();
  Hold("sleeper", on_core_);
  for (const std::string contents :
       {"", "{\"pid\":", "[[[[", R"({"pid":1,"slices":[{"sm_groups":[999]}]})"}) {
    for (const std::string& path : EntryFiles()) std::ofstream(path) << contents;
    EXPECT_EQ(Tessera("run", {"true"}).exit_status, 0) << contents;
    EXPECT_TRUE(Eventually([&] { return !Listed("camera").is_null(); })) << contents;
  }
  std::ofstream(registry_ + "/stale.slices") << R"({"pid":1,"slices":[{"label":"stale"}]})";
  std::ofstream(registry_ + "/notes.txt") << "kept";
  ASSERT_EQ(mkfifo((registry_ + "/pipe.slices").c_str(), 0600), 0);
  EXPECT_TRUE(Listed("stale").is_null());
  EXPECT_EQ(Tessera("run --label stale", {"true"}).exit_status, 0);
  EXPECT_FALSE(std::filesystem::exists(registry_ + "/stale.slices"));
  EXPECT_TRUE(std::filesystem::exists(registry_ + "/notes.txt"));
}

TEST_F(Registry, IsPrivateUnlessItsFolderIsShared) {
  using std::filesystem::perms;
  const auto mode = [](const std::string& path) {
    return std::filesystem::status(path).permissions();
  };
  ASSERT_EQ(Tessera("run", {"true"}).exit_status, 0);
  EXPECT_EQ(mode(registry_), perms{0700});
  EXPECT_EQ(mode(EntryFiles().at(0)), perms{0600});
  std::filesystem::permissions(registry_, perms{0770});
  ASSERT_EQ(Tessera("run", {"true"}).exit_status, 0);
  EXPECT_EQ(mode(EntryFiles().at(0)), perms{0660});

  setenv("TESSERA_REGISTRY", "/dev/null/slices", 1);
  ExpectFailure(Tessera("run", {"echo"}), 1, {"TESSERA_REGISTRY"});
  const Outcome stats = Tessera("stats");
  EXPECT_EQ(stats.exit_status, 0);
  EXPECT_THAT(stats.err, HasSubstr("left out"));
}

}  // namespace
}  // namespace tessera
