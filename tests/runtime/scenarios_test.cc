// The main job: split devices, place constants, and all-reduce.
#include <unistd.h>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

Tensor ConstantOn(Context& context, std::string_view name) {
  const DeviceScope on(context, name);
  return Constant({1.f, 2.f});
}

bool AllowsGrowth(const Context& context) {
  return context.GetTfConfig().value().config.allow_growth;
}

TEST(Scenario, ASplitCpuTakesConstantsUnderEachNameAndNoOther) {
  for (const int count : {2, 4}) {
    Context context(Emulated(0));
    const std::vector<PhysicalDevice> cpus = context.ListPhysicalDevices("CPU");
    ASSERT_EQ(cpus.size(), 1);
    ASSERT_OK(context.SetVirtualDeviceConfiguration(cpus[0], std::vector<VirtualDevice>(count)));
    EXPECT_EQ(Values(ConstantOn(context, "/device:CPU:0")), (Doubles{1, 2}));
    EXPECT_EQ(ConstantOn(context, "/CPU:1").device(), "/device:CPU:1");
    const std::vector<LogicalDevice> devices = context.ListLogicalDevices("CPU").value();
    ASSERT_EQ(devices.size(), count);
    for (const LogicalDevice& device : devices) {
      EXPECT_EQ(ConstantOn(context, device).device(), device.name);
      EXPECT_EQ(Values(ConstantOn(context, device)), (Doubles{1, 2}));
    }
    EXPECT_FAILS(ConstantOn(context, "/device:CPU:" + std::to_string(count)), kNotFound,
                 "unknown device");
  }
}

TEST(Scenario, GrowthCannotDifferBetweenVisibleGpus) {
  Context context(Emulated(2));
  const std::vector<PhysicalDevice> gpus = context.ListPhysicalDevices("GPU");
  ASSERT_OK(context.SetMemoryGrowth(gpus[0], true));
  EXPECT_FAILS(context.GetTfConfig(), kInvalidArgument, "cannot differ");
  EXPECT_FAILS(context.GetConfig(), kInvalidArgument, "cannot differ");
  ASSERT_OK(context.SetVisibleDevices({gpus[0]}, "GPU"));
  EXPECT_TRUE(AllowsGrowth(context));
  ASSERT_OK(context.SetVisibleDevices({gpus[1]}, "GPU"));
  EXPECT_FALSE(AllowsGrowth(context));
  ASSERT_OK(context.SetVisibleDevices({gpus[0], gpus[1]}, "GPU"));
  EXPECT_FAILS(context.GetTfConfig(), kInvalidArgument, "cannot differ");
}

TEST(Scenario, MembersThatStateDifferentGroupSizesBothFailAtOnce) {
  for (const int first_size : {2, 3}) {
    Context context(Emulated(0));
    ASSERT_OK(context.EnsureVirtualCpus(2));
    const auto join = [&](const char* device, int size) {
      const DeviceScope on(context, device);
      return AllReduce(Constant({1, 2, 3, 4}),
                       {.group_size = size, .group_key = 10, .instance_key = 20});
    };
    const Tensor a = join("/CPU:0", first_size);
    const Tensor b = join("/CPU:1", 5 - first_size);
    EXPECT_FAILS(a.status(), kInternal, "but that group has size");
    EXPECT_FAILS(b.status(), kInternal, "but that group has size");
  }
}

class GpuScenario : public HardwareTest {};
TESSERA_ON_GPUS(GpuScenario);

TEST_P(GpuScenario, ASplitGpuAddsOneLogicalGpu) {
  Context context(options_);
  const std::vector<PhysicalDevice> gpus = context.ListPhysicalDevices("GPU");
  EXPECT_EQ(context.GetVirtualDeviceConfiguration(gpus.back()).value(), std::nullopt);
  ASSERT_OK(context.SetVirtualDeviceConfiguration(gpus.back(), {{MiB(10)}, {MiB(10)}}));
  const std::vector<LogicalDevice> devices = context.ListLogicalDevices("GPU").value();
  ASSERT_EQ(devices.size(), gpus.size() + 1);
  for (const LogicalDevice& device : devices)
    EXPECT_EQ(Values(ConstantOn(context, device)), (Doubles{1, 2}));
  EXPECT_FAILS(ConstantOn(context, "/device:GPU:" + std::to_string(devices.size())), kNotFound,
               "unknown device");
}

TEST_P(GpuScenario, VirtualGpusNeedLimitsAndEndGrowth) {
  Context context(options_);
  const std::vector<PhysicalDevice> gpus = context.ListPhysicalDevices("GPU");
  for (const PhysicalDevice& gpu : gpus) ASSERT_OK(context.SetMemoryGrowth(gpu, true));
  EXPECT_TRUE(AllowsGrowth(context));
  EXPECT_FAILS(context.SetVirtualDeviceConfiguration(gpus.back(), {{}, {}}), kInvalidArgument,
               "memory limit");
  EXPECT_EQ(context.GetVirtualDeviceConfiguration(gpus.back()).value(), std::nullopt);
  ASSERT_OK(context.SetVirtualDeviceConfiguration(gpus.back(), {{MiB(10)}, {MiB(10)}}));
  EXPECT_FALSE(AllowsGrowth(context));
  EXPECT_FAILS(context.SetMemoryGrowth(gpus.back(), false), kFailedPrecondition, "virtual devices");
}

TEST_P(GpuScenario, OneThreadReducesTwoSlicesByMaxThenMinUnderTheSameKeys) {
  SplitEvenly(2, MiB(1024));
  const Tensor a = On(0, {1.f, 20.f, 3.f, 40.f, 5.f});
  const Tensor b = On(1, {10.f, 2.f, 30.f, 4.f, 50.f});
  for (const auto& [merge, want] : {std::pair(MergeOp::kMax, Doubles{10, 20, 30, 40, 50}),
                                    std::pair(MergeOp::kMin, Doubles{1, 2, 3, 4, 5})}) {
    const AllReduceOptions options = {.group_size = 2,
                                      .group_key = 10,
                                      .instance_key = 20,
                                      .merge_op = merge,
                                      .communication_hint = "nccl"};
    const Tensor on_first = AllReduce(a, options);
    const Tensor on_second = AllReduce(b, options);
    EXPECT_EQ(Values(on_first), want);
    EXPECT_EQ(Values(on_second), want);
    EXPECT_EQ(on_second.device(), "/device:GPU:1");
  }
}

TEST_P(GpuScenario, FourProcessesShareACardFor100StepsEach) {
  if (std::getenv("TESSERA_TEST_CHILD") == nullptr) {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const std::string filter =
        std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
    std::vector<Process> children;
    children.reserve(4);
    for (int i = 0; i < 4; ++i)
      children.push_back(
          Process({ThisProgram(), filter},
                  {"TESSERA_TEST_CHILD=1", "XML_OUTPUT_FILE=", "TEST_PREMATURE_EXIT_FILE="}));
    for (const Process& child : children) {
      const Outcome outcome = child.Wait();
      EXPECT_EQ(outcome.exit_status, 0) << outcome.out << outcome.err;
      EXPECT_THAT(outcome.out, testing::HasSubstr("[  PASSED  ] 1 test"));
    }
    return;
  }
  SplitEvenly(1, MiB(64));
  const DeviceScope on(*context_, "GPU:0");
  const Tensor weights = Fill({64, 64}, 1.0 / 64);
  Tensor state = Fill({64, 64}, 0);
  for (int step = 1; step <= 100; ++step) {
    state = MatMul(state, weights) + 1;
    ASSERT_EQ(Sum(state).Item<float>().value(), 4096.f * static_cast<float>(step));
  }
}

TEST_P(GpuScenario, AFullSliceFailsAndItsNeighbourStillReachesItsLimit) {
  SplitEvenly(2, MiB(10));
  Tensor full = Occupy(0, MiB(10));
  EXPECT_OK(full);
  EXPECT_FAILS(Occupy(0, 1), kResourceExhausted, "/device:GPU:0");
  EXPECT_EQ(Values(Occupy(1, MiB(10))).back(), 7);
  full = {};
  EXPECT_EQ(Values(On(0, 2.f) * 3), Doubles{6});
}

}  // namespace
}  // namespace tessera
