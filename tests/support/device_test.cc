#include "tessera/tests/support/device_test.h"

#include <cstdlib>

namespace tessera {

const bool kSanitized = TESSERA_SANITIZED;

std::string HardwareName(const testing::TestParamInfo<Hardware>& info) {
  constexpr const char* kNames[] = {"Cpu", "Emulated", "Cuda", "Plugin"};
  return kNames[static_cast<int>(info.param)];
}

ContextOptions Emulated(int cards, int64_t bytes, int max_delay_us) {
  return {
      {MakeEmulatedPlatform({std::vector(cards, bytes), std::chrono::microseconds(max_delay_us)})}};
}

void HardwareTest::SetUp() {
  if (on_plugin() && std::getenv("TESSERA_TEST_PLUGIN") == nullptr) {
    GTEST_SKIP() << "//tests/pjrt runs this on a plug-in.";
  }
  if (!on_card()) options_ = Emulated(GetParam() == Hardware::kEmulated ? 1 : 0);
  context_ = NewContext();
  if (!on_card() || context_->IsAvailable("GPU")) return;
  const std::string why = context_->DescribeMachine().notes.at(0);
  if (std::getenv("TESSERA_REQUIRE_GPU") != nullptr) FAIL() << why;
  GTEST_SKIP() << why;
}

std::unique_ptr<Context> HardwareTest::NewContext() const {
  auto context = std::make_unique<Context>(options_);
  if (on_plugin()) {
    const Plugin plugin = {type(), std::getenv("TESSERA_TEST_PLUGIN")};
    EXPECT_OK(context->Configure(Config{.plugins = {plugin}}));
  }
  if (context->AutoDeviceCount("GPU") > 1) {
    EXPECT_OK(context->SetVisibleDevices({"GPU:0"}, "GPU"));
  }
  return context;
}

void HardwareTest::SplitInto(const std::vector<VirtualDevice>& slices) {
  ASSERT_OK(context_->SetVirtualDeviceConfiguration(Name(0), slices));
}

void HardwareTest::SplitEvenly(int count, int64_t limit) {
  // The plug-in has four devices, which cannot be split.
  if (on_plugin()) return;
  SplitInto(std::vector(count, VirtualDevice{.memory_limit = limit}));
}

Tensor HardwareTest::On(int index, const HostValues& values) {
  const DeviceScope on(*context_, Name(index));
  return Constant(values);
}

Tensor HardwareTest::Occupy(int index, int64_t bytes) {
  const DeviceScope on(*context_, Name(index));
  return Fill({bytes}, 7, DType::kUInt8);
}

double HardwareTest::Stat(int index, const std::string& key) {
  return context_->GetDeviceStats(Name(index)).value().at(key);
}

void DeviceTest::SetUp() {
  HardwareTest::SetUp();
  if (!IsSkipped() && !HasFailure()) scope_.emplace(*context_, Name(0));
}

}  // namespace tessera
