#include <atomic>
#include <random>
#include <thread>

#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

constexpr int kRounds = 200;
const std::vector<std::string> kSlices = {"a", "b", "c", "d"};

// Four slices stay, with changing budgets. A fifth, "guest", comes and goes.
class Load : public HardwareTest {
 protected:
  void SetUp() override {
    HardwareTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (!on_card()) context_ = std::make_unique<Context>(Emulated(2, GiB(16), 40));
    std::minstd_rand random;
    ASSERT_OK(context_->Configure(RandomConfig(random)));
  }

  Config RandomConfig(std::minstd_rand& random) const {
    Config config = {{{.name = "GPU:*", .visible = false}, {.name = "GPU:0", .visible = true}}};
    for (const std::string& label : kSlices) {
      if (label == "c" && !on_card()) config.devices.push_back({.name = "GPU:1", .visible = true});
      config.devices.back().virtual_devices.push_back({.memory_limit = MiB(128 << random() % 3),
                                                       .memory_reserve = MiB(random() % 3 * 4),
                                                       .label = label});
    }
    std::vector<VirtualDevice>& first = config.devices[1].virtual_devices;
    if (random() % 2 == 0) first[0].sm_count = 16 << random() % 2;
    if (random() % 2 == 0) first.push_back({.memory_limit = MiB(8), .label = "guest"});
    return config;
  }

  void Reduce(const Group& group, int rank) {
    const DeviceScope on(*context_, group.devices()[rank]);
    for (int round = 0; round < kRounds; ++round) {
      const Tensor own = Fill({4, 1 + round % 7 * 300}, rank + round);
      const Tensor sum = group.AllReduce(own);
      const Tensor parts = group.ReduceScatter(sum * 2);
      ASSERT_EQ(Values(Min(group.AllGather(parts))), Doubles{8.0 * (6 + 4 * round)});
    }
  }

  void ComputeAndCopy(int seed) {
    std::minstd_rand random(seed);
    const auto any = [&] { return random() % 5 == 0 ? "CPU:0" : kSlices[random() % 4]; };
    const Function halve([](const Tensor& x) { return x / 2; });
    for (int round = 0; round < kRounds; ++round) {
      const int64_t rows = int64_t{1} << random() % 15;
      const Tensor ones = [&] {
        const DeviceScope on(*context_, any());
        return Fill({rows, 8}, 1);
      }();
      const Tensor counts = MatMul(ones, (ones * round).To(any()), {.transpose_a = true}).To(any());
      const Tensor halves = round % 16 == 0 ? halve(counts) : counts * 0.5;
      halve.Clear();
      ASSERT_EQ(Values(Max(halves)), Doubles{0.5 * round * rows});
    }
  }

  void VisitTheGuest() {
    const DeviceScope on(*context_, "guest");
    const absl::StatusOr<float> sum = Sum(Fill({1000}, 2)).Item<float>();
    EXPECT_EQ(sum.value_or(2000), 2000);
    if (sum.ok()) return;
    // The slice was absent, or went away meanwhile.
    EXPECT_THAT(sum.status().code(),
                testing::AnyOf(absl::StatusCode::kNotFound, absl::StatusCode::kFailedPrecondition,
                               absl::StatusCode::kResourceExhausted));
  }

  void ReadStats() {
    const StatsReport report = context_->GetStatsReport().value();
    for (const auto& [device, pool] : report.logical) {
      EXPECT_LE(pool.at("allocated_bytes.all.current"), pool.at("active_bytes.all.current"));
      EXPECT_LE(pool.at("active_bytes.all.current"), pool.at("reserved_bytes.all.current"));
    }
    EXPECT_OK(context_->ResetPeakStats("b"));
  }
};
TESSERA_ON_GPUS(Load);

TEST_P(Load, Of16ThreadsMixesOpsCopiesCollectivesStatsTrimAndReconfigure) {
  std::vector<std::thread> workers;
  for (const auto& members : {kSlices, std::vector(kSlices.rbegin(), kSlices.rend())}) {
    const Group group = Group::Create(*context_, members).value();
    for (int rank = 0; rank < 4; ++rank) workers.emplace_back([=, this] { Reduce(group, rank); });
  }
  for (int seed = 1; seed <= 4; ++seed) workers.emplace_back([=, this] { ComputeAndCopy(seed); });

  int changes = 0;
  const auto change = [&, random = std::minstd_rand(7)]() mutable {
    const absl::Status status = context_->Reconfigure(RandomConfig(random));
    changes += status.ok();
    EXPECT_TRUE(status.ok() || absl::IsFailedPrecondition(status)) << status;
  };
  std::atomic<bool> done = false;
  std::vector<std::thread> meddlers;
  for (const std::function<void()>& meddle :
       std::vector<std::function<void()>>{change, [&] { VisitTheGuest(); }, [&] { ReadStats(); },
                                          [&] { EXPECT_OK(context_->Trim()); }}) {
    meddlers.emplace_back([&, meddle] {
      for (; !done; std::this_thread::sleep_for(std::chrono::microseconds(500))) meddle();
    });
  }
  for (std::thread& worker : workers) worker.join();
  done = true;
  for (std::thread& meddler : meddlers) meddler.join();

  EXPECT_GT(changes, 0);
  for (const std::string& slice : kSlices) {
    EXPECT_OK(context_->Sync(slice));
    EXPECT_EQ(context_->GetMemoryInfo(slice)->current_bytes, 0);
  }
}

}  // namespace
}  // namespace tessera
