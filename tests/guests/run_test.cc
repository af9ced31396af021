// `tessera run` and `launch` with budgets, on the fake driver. The programs that they start are
// the disabled tests of this file.
#include <unistd.h>

#include <bit>
#include <filesystem>
#include <fstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tessera/base/text_file.h"
#include "tessera/tests/guests/commands.h"
#include "tessera/tests/guests/guest.h"

namespace tessera::guest {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::vector<std::string> Program(const std::string& name) {
  return {"env",
          "XML_OUTPUT_FILE=",
          "TEST_PREMATURE_EXIT_FILE=",
          ThisProgram(),
          "--gtest_also_run_disabled_tests",
          "--gtest_filter=Program.DISABLED_" + name};
}

size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_CU(CU(cuMemGetInfo)(&free, &total));
  return free;
}

TEST(Program, DISABLED_SeesASmallCard) {
  UsePrimaryContext();
  size_t bytes = 0;
  int sm_count = 0;
  EXPECT_CU(CU(cuDeviceTotalMem)(&bytes, 0));
  EXPECT_CU(CU(cuDeviceGetAttribute)(&sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  EXPECT_EQ(bytes, MiB(64));
  EXPECT_EQ(sm_count, 16);
  std::thread([] {
    CUcontext own = nullptr;
    EXPECT_CU(CU(cuCtxCreate)(&own, nullptr, 0, 0));
    EXPECT_EQ(std::popcount(Launch(nullptr).sms), 16);
    EXPECT_CU(CU(cuCtxDestroy)(own));
  }).join();
  std::printf("SMs %lx\n", Launch(CU_STREAM_PER_THREAD).sms);
  // Some libraries open the driver by its other name.
  CUdeviceptr address = 0;
  const auto allocate = reinterpret_cast<decltype(&cuMemAlloc)>(
      dlsym(dlopen("libcuda.so", RTLD_NOW), "cuMemAlloc_v2"));
  EXPECT_EQ(allocate(&address, MiB(66)), CUDA_ERROR_OUT_OF_MEMORY);

  Context context;
  ASSERT_OK(context.SetVirtualDeviceConfiguration(
      "GPU:0", {{.memory_limit = MemorySize::Percent(50), .sm_count = 8}}));
  const StreamLoan loan = context.LendStream("GPU:0").value();
  EXPECT_EQ(std::popcount(Launch(static_cast<CUstream>(loan.cuda_stream)).sms), 8);
  EXPECT_EQ(FreeBytes(), MiB(32));
}

TEST(Program, DISABLED_HoldsMemory) {
  UsePrimaryContext();
  EXPECT_CU(Allocate(MiB(40)));
  Launch(nullptr);
  sleep(600);
}

TEST(Program, DISABLED_SharesItsLimitWithAChild) {
  UsePrimaryContext();
  const Process child(Program("HoldsMemory"));
  EXPECT_TRUE(Eventually([] { return FreeBytes() == MiB(24); }));
  EXPECT_EQ(Allocate(MiB(40)), CUDA_ERROR_OUT_OF_MEMORY);
  kill(child.pid(), SIGKILL);
  child.Wait();
  EXPECT_CU(Allocate(MiB(40)));
}

TEST(Program, DISABLED_GetsAContextsMemoryBack) {
  EXPECT_CU(CU(cuInit)(0));
  for (int i = 0; i < 3; ++i) {
    CUcontext own = nullptr;
    EXPECT_CU(CU(cuCtxCreate)(&own, nullptr, 0, 0));
    EXPECT_CU(Allocate(MiB(40)));
    EXPECT_CU(CU(cuCtxDestroy)(own));
  }
}

TEST(Program, DISABLED_WaitsForMore) {
  UsePrimaryContext();
  EXPECT_CU(Allocate(MiB(40)));
  EXPECT_TRUE(Eventually([] { return Allocate(MiB(40)) == CUDA_SUCCESS; }));
}

TEST(Program, DISABLED_KeepsToItsLimitWhenItsEntryIsLost) {
  UsePrimaryContext();
  EXPECT_CU(Allocate(MiB(40)));
  std::ofstream(std::getenv("TESSERA_RUN")) << "damage";
  EXPECT_EQ(Allocate(MiB(40)), CUDA_ERROR_OUT_OF_MEMORY);
  std::filesystem::remove(std::getenv("TESSERA_RUN"));
  EXPECT_EQ(Allocate(MiB(40)), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU(Allocate(MiB(20)));
}

TEST(Program, DISABLED_LeavesOthersTheirReserves) {
  UsePrimaryContext();
  EXPECT_CU(Allocate(GiB(4)));
  EXPECT_EQ(Allocate(GiB(2)), CUDA_ERROR_OUT_OF_MEMORY);
}

class Runs : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("FAKE_FREE_GIB", "16", 1);
    setenv("PATH",
           (std::filesystem::absolute("tests/fake_driver").string() + ":/usr/bin:/bin").c_str(), 1);
  }

  static std::string Passes(const std::string& command, const std::string& program) {
    const Outcome outcome = Tessera(command, Program(program));
    EXPECT_EQ(outcome.exit_status, 0) << outcome.out << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("[  PASSED  ] 1 test"));
    return outcome.out;
  }

  std::string MpsHistory() const {
    return internal::ReadFile(absl::StrCat(registry_, "/mps-", geteuid(), "-GPU-aa000000/history"))
        .value_or("");
  }
};

TEST_F(Runs, AProgramSeesItsSliceAsTheCard) {
  Hold("neighbour", "--sms 8");
  EXPECT_THAT(Passes("run --memory 64MiB --sms 10", "SeesASmallCard"), HasSubstr("SMs ffff00\n"));
  EXPECT_THAT(Passes("run --gpu 1 --memory 64MiB --sms 10", "SeesASmallCard"),
              HasSubstr("SMs ffff\n"));
}

TEST_F(Runs, ItsProcessesShareOneLimit) {
  Passes("run --memory 64MiB", "SharesItsLimitWithAChild");
  Passes("run --memory 64MiB", "GetsAContextsMemoryBack");
  Passes("run --memory 64MiB", "KeepsToItsLimitWhenItsEntryIsLost");
}

TEST_F(Runs, OneThatCannotGetItsShareNamesTheHolderAndStartsNothing) {
  const pid_t holder = Hold("train", "--memory 10GiB --sms 48");
  ExpectFailure(Tessera("run --sms 24", {"echo"}), 1,
                {"train", std::to_string(holder), "48 SMs", "16 of 64"});
  ExpectFailure(Tessera("run --memory 6GiB", {"echo"}), 1, {"train", "10 GiB"});
  ExpectFailure(Tessera("launch -n 3 --sms 8", {"echo"}), 1, {"train"});
  ExpectFailure(Tessera("run --memory 17GiB", {"echo"}), 2, {"at most"});
  ExpectFailure(Tessera("run --memory 1GiB --reserve 2GiB", {"echo"}), 2, {"--reserve"});
  ExpectFailure(Tessera("run --sms 65", {"echo"}), 2, {"at most 64"});
  ExpectFailure(Tessera("run --gpu 9", {"echo"}), 2, {"GPU:9"});
  Passes("run --memory 12GiB --reserve 1GiB", "LeavesOthersTheirReserves");
  Kill(holder);
  EXPECT_EQ(Tessera("run --memory 10GiB --sms 64", {"true"}).exit_status, 0);
  ExpectFailure(Start("run --memory 2GiB", {"echo"}, {"FAKE_FREE_GIB=1"}).Wait(), 1,
                {"pid 1", "5 MiB"});
}

TEST_F(Runs, AProgramThatClosesItsDescriptorsKeepsItsShare) {
  const Outcome outcome =
      Tessera("run --label closer --memory 64MiB", {"bash", "-c", "exec 32<&-; cli/tessera stats"});
  EXPECT_THAT(outcome.out, HasSubstr("closer"));
  EXPECT_THAT(
      Tessera("run --label all --memory 1GiB", {"cli/tessera", "resize", "all", "--memory", "100%"})
          .out,
      HasSubstr("15.25 GiB"));
}

TEST_F(Runs, AResizeRefusesASizeThatReadsAsAnIncrease) {
  ExpectFailure(Tessera("run --label all --memory 2GiB",
                        {"cli/tessera", "resize", "all", "--memory", "+1GiB"}),
                2, {"not a change"});
}

TEST_F(Runs, AProcessThatLooksAtAnotherCardIsRefused) {
  std::vector<std::string> program = Program("GetsAContextsMemoryBack");
  program.insert(program.begin() + 1, std::string("CUDA_VISIBLE_DEVICES=") + fake::kUuids[1]);
  const Outcome outcome = Tessera("run --memory 64MiB", program);
  EXPECT_NE(outcome.exit_status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("another card"));
}

TEST_F(Runs, StatsShowsItAndResizeChangesIt) {
  held_.push_back(Start("run --label busy --memory 64MiB --sms 8", Program("HoldsMemory")));
  EXPECT_TRUE(Eventually([] { return Listed("busy")["stats"]["busy_seconds"] > 0; }));
  EXPECT_EQ(Listed("busy")["stats"]["sm_count"], 8);

  const Process growing = Start("run --label growing --memory 64MiB", Program("WaitsForMore"));
  EXPECT_TRUE(Eventually([] { return Listed("growing")["stats"]["failed_allocations"] > 0; }));
  EXPECT_EQ(Listed("growing")["stats"]["memory_used_bytes"], MiB(40));
  EXPECT_EQ(Listed("growing")["stats"]["memory_peak_bytes"], MiB(40));
  ExpectFailure(Tessera("resize growing --memory 32MiB"), 1, {"40 MiB in use"});
  ExpectFailure(Tessera("resize growing --memory 15GiB"), 1, {"busy"});
  EXPECT_EQ(Tessera("resize growing --memory 80MiB").exit_status, 0);
  EXPECT_EQ(growing.Wait().exit_status, 0);
}

TEST_F(Runs, ManyThatStartResizeAndDieAtOnceNeverHoldMoreThanTheCard) {
  const auto expect_fitting_grants = [] {
    const Outcome stats = Tessera("stats --json");
    ASSERT_EQ(stats.exit_status, 0) << stats.err;
    const nlohmann::json report = nlohmann::json::parse(stats.out);
    int64_t reserved = 0;
    int sms = 0;
    for (const nlohmann::json& slice : report.at("machine_slices")) {
      reserved += slice["stats"].value("memory_reserve_bytes", int64_t{0});
      sms += slice["stats"].value("sm_count", 0);
    }
    EXPECT_LE(reserved, GiB(16));
    EXPECT_LE(sms, 64);
  };
  for (int round = 0; round < 4; ++round) {
    std::vector<Process> runs;
    std::vector<Process> resizes;
    for (int i = 0; i < 8; ++i) {
      runs.push_back(
          Start(absl::StrCat("run --label r", i, " --memory 3GiB --sms 16"), {"sleep", "600"}));
      resizes.push_back(Start(absl::StrCat("resize r", (i + round) % 8, " --memory 6GiB")));
      // Some die while they hold the registry's lock, or are starting MPS.
      if (i % 3 == 2) kill(runs[i - round % 3].pid(), SIGKILL);
      if (i % 4 == 3) kill(resizes[i - 1].pid(), SIGKILL);
      expect_fitting_grants();
    }
    for (const Process& resize : resizes) {
      EXPECT_THAT(resize.Wait().exit_status, testing::AnyOf(0, 1, 128 + SIGKILL));
    }
    expect_fitting_grants();
    for (const Process& run : runs) kill(run.pid(), SIGKILL);
    for (const Process& run : runs) {
      EXPECT_THAT(run.Wait().exit_status, testing::AnyOf(1, 128 + SIGKILL));
    }
  }
  const Outcome whole = Tessera("run --memory 14GiB --sms 64", {"true"});
  EXPECT_EQ(whole.exit_status, 0) << whole.err;
}

TEST_F(Runs, OneMpsDaemonServesAllAndStopsAfterTheLastEvenIfThatIsKilled) {
  const pid_t first = Hold("first", "--sms 8");
  const pid_t second = Hold("second", "--sms 8");
  Kill(first);
  const Outcome third =
      Tessera("run --sms 8", {"sh", "-c", "sleep 0.2; ls $CUDA_MPS_PIPE_DIRECTORY/up"});
  EXPECT_EQ(third.exit_status, 0) << third.err;
  EXPECT_EQ(MpsHistory(), "start\n");
  Kill(second);
  EXPECT_TRUE(Eventually([&] { return MpsHistory() == "start\nstop\n"; }));
  EXPECT_EQ(Tessera("run --sms 8", {"true"}).exit_status, 0);
  EXPECT_TRUE(Eventually([&] { return MpsHistory() == "start\nstop\nstart\nstop\n"; }));
}

TEST_F(Runs, WithoutMpsItSaysWhatIsLost) {
  const Outcome outcome =
      Start("run --sms 8", {"sh", "-c", "echo [$CUDA_MPS_PIPE_DIRECTORY]"}, {"FAKE_MPS_FAILS=1"})
          .Wait();
  EXPECT_EQ(outcome.out, "[]\n");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("MPS cannot run"), HasSubstr("takes turns")));
}

TEST_F(Runs, LaunchGivesEachRankItsOwnSlice) {
  EXPECT_THAT(Passes("launch -n 2 --memory 64MiB --sms 16", "SeesASmallCard"),
              AllOf(HasSubstr("[0] SMs ffff\n"), HasSubstr("[1] SMs ffff0000\n")));
  const Outcome outcome =
      Tessera("launch -n 2 --memory 64MiB", {"sh", "-c", "echo $LOCAL_RANK ${NCCL_HOSTID##*-}"});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("[0] 0 0\n"), HasSubstr("[1] 0 1\n")));
}

}  // namespace
}  // namespace tessera::guest
