#include <atomic>
#include <thread>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/probes.h"

namespace tessera {
namespace {

class Reconfigure : public HardwareTest {
 protected:
  static VirtualDevice Slice(const char* label, int mib) {
    return {.memory_limit = MiB(mib), .label = label};
  }

  absl::Status To(std::vector<VirtualDevice> slices) {
    const absl::Status status = context_->Reconfigure(
        {.devices = {{.name = "GPU:*", .visible = false},
                     {.name = Name(0), .visible = true, .virtual_devices = std::move(slices)}}});
    return status.ok() ? context_->Initialize() : status;
  }

  // "a=0:16 b=1:32", by label, number and MiB.
  std::string Layout() {
    std::string text;
    const std::vector<LogicalDevice> devices = context_->ListLogicalDevices(type()).value();
    for (const LogicalDevice& device : devices) {
      text += (text.empty() ? "" : " ") + device.label + "=" + std::to_string(device.index) + ":" +
              std::to_string(*device.memory_limit_bytes >> 20);
    }
    return text;
  }
};
TESSERA_ON_ALL_DEVICES(Reconfigure);

TEST_P(Reconfigure, SurvivorsKeepTheirNumbersAndTensors) {
  ASSERT_OK(To({Slice("a", 16), Slice("b", 16), Slice("c", 16)}));
  const Tensor kept = On(2, {1.f, 2.f});
  const DeviceScope on_removed(*context_, "b");
  ASSERT_OK(To({Slice("c", 64), Slice("a", 8)}));
  EXPECT_EQ(Layout(), "a=0:8 c=2:64");
  EXPECT_FAILS(Constant(1), kFailedPrecondition, "removed");
  EXPECT_OK(Occupy(2, MiB(60)));
  EXPECT_FAILS(Occupy(0, MiB(9)), kResourceExhausted, "8 MiB allowed");
  ASSERT_OK(To({Slice("c", 4), Slice("d", 32), Slice("a", 8)}));
  EXPECT_EQ(Layout(), "a=0:8 d=1:32 c=2:4");
  EXPECT_LE(Stat(2, "reserved_bytes.all.current"), MiB(4));
  EXPECT_EQ(Values(kept.To("d")), (Doubles{1, 2}));
}

TEST_P(Reconfigure, OneSliceChangesAndAllElseStays) {
  ASSERT_OK(To({Slice("a", 16), Slice("batch", 16)}));
  context_->SetDevicePolicy(DevicePolicy::kExplicit);
  const Tensor held = Occupy(1, MiB(10));
  EXPECT_FAILS(Occupy(1, MiB(10)), kResourceExhausted, "batch");
  EXPECT_FAILS(context_->ReconfigureSlice(Slice("batch", 8)), kFailedPrecondition, "10 MiB");
  EXPECT_FAILS(context_->ReconfigureSlice(Slice("bach", 32)), kNotFound, "Did you mean \"batch\"");
  ASSERT_OK(context_->ReconfigureSlice(Slice("batch", 32)));
  EXPECT_OK(Occupy(1, MiB(10)));
  EXPECT_EQ(Layout(), "a=0:16 batch=1:32");
  EXPECT_EQ(context_->device_policy(), DevicePolicy::kExplicit);
  const MemoryInfo memory = context_->GetMemoryInfo("batch").value();
  EXPECT_EQ(memory.limit_bytes, MiB(32));
  EXPECT_EQ(memory.failed_allocations, 1);
}

TEST_P(Reconfigure, LiveTensorsForbidAChangeAndAreNamed) {
  ASSERT_OK(To({Slice("a", 16), Slice("b", 16)}));
  const Config before = context_->GetConfig().value();
  Tensor live = Occupy(1, MiB(10));
  EXPECT_FAILS(To({Slice("a", 4), Slice("b", 8)}), kFailedPrecondition, "(b)", "10 MiB from Fill");
  EXPECT_FAILS(To({Slice("a", 4), Slice("new", 8)}), kFailedPrecondition, "Cannot remove", "(b)",
               "10 MiB from Fill");
  EXPECT_EQ(Layout(), "a=0:16 b=1:16");
  EXPECT_TRUE(context_->GetConfig().value() == before);
  EXPECT_OK(Occupy(0, MiB(16)));
  ASSERT_OK(live);
  live = {};
  EXPECT_OK(To({Slice("a", 4)}));
}

TEST_P(Reconfigure, AWaitingCollectiveForbidsRemoval) {
  ASSERT_OK(To({Slice("a", 16), Slice("b", 16)}));
  const DeviceScope on(*context_, "b");
  const Tensor waiting = Barrier({.group_size = 2});
  EXPECT_FAILS(To({Slice("a", 16)}), kFailedPrecondition, "await a collective");
}

TEST_P(Reconfigure, RunsBesideOpsOnOtherThreads) {
  ASSERT_OK(To({Slice("a", 16)}));
  std::atomic<bool> stop = false;
  const std::jthread worker([&] {
    while (!stop) ASSERT_EQ(Values(Max(Occupy(0, 300000))), Doubles{7});
  });
  for (int i = 0; i < 30; ++i) {
    VirtualDevice guest = Slice("guest", 8 + i);
    if (!on_cpu()) guest.sm_count = 8 * (1 + i % 3);
    EXPECT_OK(i % 2 == 0 ? To({Slice("a", 32), guest}) : To({Slice("a", 16)}));
    EXPECT_OK(context_->Trim());
  }
  stop = true;
}

class ReconfigureGpu : public Reconfigure {};
TESSERA_ON_GPUS(ReconfigureGpu);

TEST_P(ReconfigureGpu, RunningWorkForbidsRemoval) {
  ASSERT_OK(To({Slice("a", 16), Slice("b", 16)}));
  {
    const Gate gate(On(0, 0.f));
    static_cast<void>(On(0, 1.f).To("b"));  // Queued behind the gate, with no tensor left on b.
    EXPECT_FAILS(To({Slice("a", 16)}), kFailedPrecondition, "(b)", "running work");
  }
  ASSERT_OK(context_->Sync());
  EXPECT_OK(To({Slice("a", 16)}));
}

TEST(ReconfigureFailure, AReserveThatDoesNotFitUndoesEverything) {
  const ContextOptions card = Emulated(1, MiB(100));
  Context context(card);
  Context other(card);
  const auto split = [](std::vector<VirtualDevice> slices) {
    return Config{.devices = {{.name = "GPU:0", .virtual_devices = std::move(slices)}}};
  };
  ASSERT_OK(other.Configure(split({{MiB(50)}})));
  ASSERT_OK(other.Initialize());
  ASSERT_OK(context.Configure(split({{MiB(40)}})));
  const std::vector<LogicalDevice> before = context.ListLogicalDevices().value();
  EXPECT_FAILS(context.Reconfigure(split({{MiB(10)}, {.memory_limit = MiB(60), .sm_count = 8}})),
               kResourceExhausted, "cannot reserve");
  EXPECT_TRUE(context.ListLogicalDevices().value() == before);
  EXPECT_EQ(context.GetMemoryInfo("GPU:0")->reserved_bytes, MiB(40));
}

}  // namespace
}  // namespace tessera
