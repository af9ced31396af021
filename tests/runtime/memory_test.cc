#include <fstream>
#include <set>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/probes.h"

namespace tessera {
namespace {

using testing::HasSubstr;

constexpr char kReserved[] = "reserved_bytes.all.current";

class Memory : public HardwareTest {};
TESSERA_ON_ALL_DEVICES(Memory);

TEST_P(Memory, GrowsFromTheReserveToTheLimitAndTrimsBack) {
  SplitInto({{.memory_limit = MiB(64), .memory_reserve = MiB(8)}});
  EXPECT_EQ(Stat(0, kReserved), MiB(8));
  EXPECT_OK(Occupy(0, MiB(64)));
  EXPECT_FAILS(Occupy(0, MiB(64) + 1), kResourceExhausted);
  EXPECT_EQ(Stat(0, kReserved), MiB(64));
  ASSERT_OK(context_->Trim());
  EXPECT_EQ(Stat(0, kReserved), MiB(8));
}

TEST_P(Memory, WholePagesDoNotFragment) {
  SplitEvenly(1, MiB(64));
  std::vector<Tensor> blocks(32);
  for (Tensor& block : blocks) ASSERT_OK(block = Occupy(0, MiB(2)));
  for (size_t i = 0; i < blocks.size(); i += 2) blocks[i] = {};
  const Tensor large = Occupy(0, MiB(30)) + 1;
  EXPECT_EQ(Values(Min(large)), Doubles{8});
  for (size_t i = 1; i < blocks.size(); i += 2) EXPECT_EQ(Values(Max(blocks[i])), Doubles{7});
  EXPECT_EQ(Stat(0, "reserved_bytes.all.peak"), MiB(64));
}

TEST_P(Memory, OutOfMemorySaysWhatIsWhere) {
  SplitInto({{.memory_limit = MiB(16), .memory_reserve = MiB(16), .label = "camera"}});
  const Tensor held = Occupy(0, MiB(10));
  EXPECT_FAILS(held + held, kResourceExhausted, "(camera)", "AddV2 asked for 10 MiB",
               "10 MiB in use", "6 MiB cached", "16 MiB allowed", "10 MiB from Fill",
               "raise its memory_limit");
  EXPECT_EQ(Stat(0, "num_ooms"), 1);
}

TEST_P(Memory, WorkspacesCountAndASmallSliceStillMultiplies) {
  SplitEvenly(1, MiB(10));
  const DeviceScope on(*context_, Name(0));
  const Tensor x = Fill({512, 512}, 1, DType::kBFloat16);
  EXPECT_EQ(Values(MatMul(x, x)).back(), 512);
  EXPECT_GT(context_->GetMemoryInfo(Name(0))->peak_bytes, MiB(1));
  EXPECT_EQ(context_->GetMemoryInfo(Name(0))->current_bytes, KiB(512));
}

TEST_P(Memory, StatsHavePyTorchsKeysAndMeanings) {
  std::ifstream file("tests/conformance/allocator_stat_keys.txt");
  std::set<std::string> known;
  for (std::string line; std::getline(file, line);) known.insert(line);
  const Tensor small = Occupy(0, 1000);
  EXPECT_OK(Occupy(0, MiB(6)));
  DeviceStats stats = context_->GetDeviceStats(Name(0)).value();
  for (const auto& [key, value] : stats) EXPECT_TRUE(known.contains(key)) << key;
  EXPECT_EQ(stats.at("allocated_bytes.all.current"), 1024);
  EXPECT_EQ(stats.at("requested_bytes.small_pool.current"), 1000);
  EXPECT_EQ(stats.at("allocated_bytes.all.freed"), MiB(6));
  EXPECT_EQ(stats.at("inactive_split.all.peak"), 1);
  EXPECT_EQ(stats.at("inactive_split_bytes.all.current"), MiB(2) - 1024);
  EXPECT_EQ(stats.at("reserved_bytes.large_pool.peak"), MiB(6));
  EXPECT_GT(stats.at(on_cpu() ? "cpu_vm_percent" : "memory.used (MB)"), 0);
  EXPECT_EQ(stats.contains("temperature.gpu (°C)"), on_card());
  EXPECT_EQ(stats.contains("cpu_percent"), on_cpu());
  ASSERT_OK(context_->ResetPeakStats(Name(0)));
  EXPECT_EQ(context_->GetMemoryInfo(Name(0))->peak_bytes, 1024);
}

TEST(Stats, EachFormatCarriesNamesLabelsAndValues) {
  const StatsReport report = {
      .time = std::chrono::system_clock::time_point(std::chrono::milliseconds(1500)),
      .physical = {{{.name = "/physical_device:GPU:0",
                     .type = "GPU",
                     .uuid = "GPU-1",
                     .memory_bytes = GiB(1)},
                    {{"temperature.gpu (°C)", 41}, {"utilization.gpu (%)", 50}},
                    {{7, "a\"b", MiB(3)}}}},
      .logical = {
          {{.name = "/device:GPU:0", .label = "-cam", .physical_device = "/physical_device:GPU:0"},
           {{"allocated_bytes.all.current", 3e9}}}}};
  EXPECT_THAT(FormatStats(report, StatsFormat::kCsv),
              HasSubstr("\n1.5,/device:GPU:0,'-cam,/"
                        "physical_device:GPU:0,false,allocated_bytes.all.current,3000000000\n"));
  EXPECT_THAT(
      FormatStats(report, StatsFormat::kJson),
      HasSubstr(
          R"j("stats":{"allocated_bytes.all.current":3000000000,"temperature.gpu (°C)":41,)j"));
  const std::string metrics = FormatStats(report, StatsFormat::kPrometheus);
  EXPECT_THAT(metrics, HasSubstr("# TYPE tessera_temperature_gpu_celsius "
                                 "gauge\ntessera_temperature_gpu_celsius{physical_device=\"/"
                                 "physical_device:GPU:0\",uuid=\"GPU-1\"} 41\n"));
  EXPECT_THAT(metrics, HasSubstr(R"(pid="7",process="a\"b"} 3145728)"));
  EXPECT_THAT(FormatStats(report, StatsFormat::kTable), HasSubstr("2.79 GiB"));
  EXPECT_THAT(FormatStats(report, StatsFormat::kBars), HasSubstr("████████████░░░░░░░░░░░░"));
}

TEST(Bursting, TakesIdlePagesButNeverANeighboursReserve) {
  Context context(Emulated(1, MiB(100)));
  const VirtualDevice slice = {.memory_limit = MiB(100), .memory_reserve = MiB(20)};
  ASSERT_OK(context.SetVirtualDeviceConfiguration("GPU:0", {slice, slice}));
  const auto occupy = [&](const char* device, int64_t bytes) {
    const DeviceScope on(context, device);
    return Fill({bytes}, 1, DType::kUInt8);
  };
  EXPECT_OK(occupy("GPU:1", MiB(80)));  // Now idle.
  EXPECT_FAILS(occupy("GPU:0", MiB(82)), kResourceExhausted, "physical device has only");
  const Tensor burst = occupy("GPU:0", MiB(80));
  EXPECT_OK(burst);
  EXPECT_OK(occupy("GPU:1", MiB(20)));
}

class GpuMemory : public HardwareTest {};
TESSERA_ON_GPUS(GpuMemory);

TEST_P(GpuMemory, AWholeGpuGrowsOnDemandUnlessGrowthIsOff) {
  EXPECT_EQ(Stat(0, kReserved), 0);
  context_ = NewContext();
  ASSERT_OK(context_->SetMemoryGrowth("GPU:0", false));
  EXPECT_GT(Stat(0, kReserved), 0.9 * context_->ListPhysicalDevices("GPU")[0].memory_bytes);
  EXPECT_GT(Stat(0, "memory.free (MB)"), 400);
  const std::unique_ptr<Context> late = NewContext();
  ASSERT_OK(late->SetVirtualDeviceConfiguration("GPU:0", {{GiB(4)}}));
  EXPECT_FAILS(late->Initialize(), kResourceExhausted, "cannot reserve 4 GiB");
  context_.reset();
  EXPECT_OK(late->Initialize());
}

TEST_P(GpuMemory, ComesBackAfterEachOf100Contexts) {
  const auto free_bytes = [&] {
    return on_card() ? FreeCardBytes() : MiB(Stat(0, "memory.free (MB)"));
  };
  int64_t after_first = 0;
  for (int cycle = 0; cycle < 100; ++cycle) {
    {
      const std::unique_ptr<Context> context = NewContext();
      ASSERT_OK(context->SetVirtualDeviceConfiguration("GPU:0",
                                                       {{.memory_limit = GiB(1), .sm_count = 16}}));
      const DeviceScope on(*context, "GPU:0");
      // The emulated card accounts for the whole reserve without the host having to write it.
      ASSERT_OK(Fill({on_card() ? GiB(1) : KiB(1)}, 1, DType::kUInt8));
    }
    if (cycle == 0) after_first = free_bytes();
  }
  EXPECT_EQ(free_bytes(), after_first);
}

TEST_P(GpuMemory, OneSliceNeverWaitsForAnothersKernels) {
  const VirtualDevice slice = {.memory_limit = MiB(256), .memory_reserve = MiB(0)};
  SplitInto({slice, slice, slice});
  ASSERT_OK(Occupy(1, MiB(1)));  // Loading a kernel may wait for the card.
  const Gate gate(On(0, 0.f));
  const std::vector<float> values(MiB(4), 3);
  EXPECT_TRUE(On(1, values).To(Name(2)).To("CPU:0").ToVector<float>().value() == values);
  EXPECT_OK(On(1, values).To(Name(0)).status());
  EXPECT_OK(Occupy(1, MiB(200)));
  EXPECT_OK(context_->Sync(Name(1)));
  EXPECT_OK(context_->Trim(Name(1)));
  EXPECT_OK(context_->Trim(Name(2)));
  EXPECT_EQ(Stat(2, kReserved), 0);
  EXPECT_TRUE(gate.IsShut());
}

}  // namespace
}  // namespace tessera
