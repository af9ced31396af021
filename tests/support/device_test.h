// Fixtures that run one test on the CPU, on the emulated GPU, on a real card and on a plug-in.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tessera/tests/support/matchers.h"

namespace tessera {

extern const bool kSanitized;

enum class Hardware { kCpu, kEmulated, kCuda, kPlugin };
std::string HardwareName(const testing::TestParamInfo<Hardware>& info);

ContextOptions Emulated(int cards = 1, int64_t bytes = GiB(16), int max_delay_us = 0);

// Gives a context that has not started. Without a card, kCuda is a visible skip, or a failure if
// TESSERA_REQUIRE_GPU is set. kPlugin is skipped unless TESSERA_TEST_PLUGIN has its path.
class HardwareTest : public testing::TestWithParam<Hardware> {
 protected:
  void SetUp() override;

  bool on_cpu() const { return GetParam() == Hardware::kCpu; }
  bool on_card() const { return GetParam() == Hardware::kCuda; }
  bool on_plugin() const { return GetParam() == Hardware::kPlugin; }
  std::string type() const { return on_cpu() ? "CPU" : on_plugin() ? "XLA_GPU" : "GPU"; }
  std::string Name(int index) const { return type() + ":" + std::to_string(index); }
  // Another context on the same hardware, with only its first device of the type visible.
  std::unique_ptr<Context> NewContext() const;
  // Splits the first device.
  void SplitInto(const std::vector<VirtualDevice>& slices);
  void SplitEvenly(int count, int64_t limit = MiB(64));

  Tensor On(int index, const HostValues& values);
  // A tensor that holds `bytes`.
  Tensor Occupy(int index, int64_t bytes);
  double Stat(int index, const std::string& key);

  ContextOptions options_;
  std::unique_ptr<Context> context_;
};

// Also places ops on the device under test.
class DeviceTest : public HardwareTest {
 protected:
  void SetUp() override;

  std::optional<DeviceScope> scope_;
};

#define TESSERA_ON_ALL_DEVICES(Suite)                                                             \
  INSTANTIATE_TEST_SUITE_P(On, Suite,                                                             \
                           testing::Values(Hardware::kCpu, Hardware::kEmulated, Hardware::kCuda), \
                           HardwareName)
// For a suite that needs no slices, or only those of SplitEvenly.
#define TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Suite)                                                \
  INSTANTIATE_TEST_SUITE_P(                                                                     \
      On, Suite,                                                                                \
      testing::Values(Hardware::kCpu, Hardware::kEmulated, Hardware::kCuda, Hardware::kPlugin), \
      HardwareName)
#define TESSERA_ON_GPUS(Suite)                                                               \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(Hardware::kEmulated, Hardware::kCuda), \
                           HardwareName)
#define TESSERA_ON_CARDS(Suite) \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(Hardware::kCuda), HardwareName)

}  // namespace tessera
