// SMs, priorities and cores.
#include <sched.h>

#include <algorithm>
#include <thread>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/probes.h"

namespace tessera {
namespace {

VirtualDevice Exclusive(int sm_count) { return {.memory_limit = MiB(128), .sm_count = sm_count}; }
VirtualDevice Sharing() { return {.memory_limit = MiB(128)}; }
int SmCount(Context& context, int index) {
  return context.ListLogicalDevices("GPU").value().at(index).sm_count;
}

bool Disjoint(const std::set<int>& a, const std::set<int>& b) {
  return std::ranges::none_of(a, [&](int sm) { return b.contains(sm); });
}

class Sms : public HardwareTest {
 protected:
  int total() const { return context_->DescribeMachine().devices.at(1).sm_count; }
  std::unique_ptr<Context> Other(const std::vector<VirtualDevice>& slices) {
    std::unique_ptr<Context> other = NewContext();
    EXPECT_OK(other->SetVirtualDeviceConfiguration("GPU:0", slices));
    return other;
  }
};
TESSERA_ON_GPUS(Sms);

TEST_P(Sms, AGrantMovesSharersInEveryContextAndTheyComeBack) {
  const Tensor before = On(0, 1.f) + 1;
  std::unique_ptr<Context> other = Other({Exclusive(31)});
  EXPECT_EQ(SmCount(*other, 0), 32);
  EXPECT_EQ(SmCount(*context_, 0), total() - 32);
  EXPECT_EQ(Values(before + 1), Doubles{3});
  if (on_card()) {
    const std::set<int> granted = MarkedSms(MarkSms(Constant(*other, 0)));
    EXPECT_EQ(granted.size(), 32);
    EXPECT_TRUE(Disjoint(granted, MarkedSms(MarkSms(before))));
  }
  other.reset();
  EXPECT_EQ(SmCount(*context_, 0), total());
}

TEST_P(Sms, WorkStaysInOrderAcrossAMove) {
  const Tensor x = On(0, 1.f);
  ASSERT_OK(x + 1);
  ASSERT_OK(Other({Exclusive(8)})->Initialize());  // The first use of some SMs waits for the card.
  Gate gate(x);
  const Tensor queued = x + 1;
  const std::unique_ptr<Context> other = Other({Exclusive(8)});
  ASSERT_OK(other->Initialize());
  const Tensor moved = queued + 1;
  EXPECT_FALSE(moved.IsReady());
  gate.Open();
  EXPECT_EQ(Values(moved), Doubles{3});
}

TEST_P(Sms, AGrantFailsIfASharerIsLentOutOrWouldHaveNone) {
  ASSERT_OK(context_->Initialize());
  EXPECT_FAILS(Other({Exclusive(total())})->Initialize(), kResourceExhausted, "left with none");
  EXPECT_FAILS(Other({Exclusive(total() + 1)})->Initialize(), kInvalidArgument,
               "Lower an sm_count");
  const std::unique_ptr<Context> other = Other({Exclusive(8)});
  {
    const StreamLoan loan = context_->LendStream("GPU:0").value();
    EXPECT_EQ(loan.cuda_stream != nullptr, on_card());
    EXPECT_FAILS(other->Initialize(), kFailedPrecondition, "lent out");
  }
  const Function twice([](const Tensor& x) { return x * 2; });
  for (int i = 0; i < 3; ++i) ASSERT_OK(twice(On(0, 1.f)));
  ASSERT_OK(other->Initialize());
  EXPECT_LT(SmCount(*context_, 0), total());
  EXPECT_EQ(Values(twice(On(0, 4.f))), Doubles{8});
}

TEST_P(Sms, TwoContextsCannotBeGrantedTheSameSms) {
  SplitInto({Exclusive(total() * 3 / 4)});
  ASSERT_OK(context_->Initialize());
  EXPECT_FAILS(Other({Exclusive(total() / 2)})->Initialize(), kResourceExhausted,
               "other slices in this process");
}

class Card : public Sms {};
TESSERA_ON_CARDS(Card);

TEST_P(Card, KernelsAndGraphsRunOnTheirSlicesSms) {
  SplitInto({Exclusive(16), Exclusive(32), Sharing()});
  const Function mark([](const Tensor& x) { return MarkSms(x); });
  std::set<int> all;
  for (int i = 0; i < 3; ++i) {
    const std::set<int> sms = MarkedSms(MarkSms(On(i, 0)));
    EXPECT_EQ(sms.size(), SmCount(*context_, i));
    // The second call captures the graph.
    for (int call = 0; call < 3; ++call) EXPECT_EQ(MarkedSms(mark(On(i, 0))), sms);
    EXPECT_TRUE(Disjoint(sms, all));
    all.insert(sms.begin(), sms.end());
  }
  EXPECT_EQ(all.size(), total());
}

TEST_P(Card, ACapturedGraphFollowsItsSliceToOtherSms) {
  const Function mark([](const Tensor& x) { return MarkSms(x); });
  for (int call = 0; call < 3; ++call) EXPECT_EQ(MarkedSms(mark(On(0, 0))).size(), total());
  const std::unique_ptr<Context> other = Other({Exclusive(32)});
  ASSERT_OK(other->Initialize());
  const std::set<int> sms = MarkedSms(MarkSms(On(0, 0)));
  EXPECT_LT(sms.size(), total());
  for (int call = 0; call < 2; ++call) EXPECT_EQ(MarkedSms(mark(On(0, 0))), sms);
}

// Library kernels cannot report their SMs. So one sharer fills the shared SMs: work of the other
// sharers can then finish only by straying onto the granted ones, which stand idle.
TEST_P(Card, ProductsAndCollectivesDoNotStrayFromTheirSms) {
  SplitInto({Exclusive(64), Sharing(), Sharing(), Sharing()});
  const auto ones = [&](int index) { return BroadcastTo(On(index, 1.f), {1024, 1024}); };
  const Tensor own = ones(0);
  const Tensor a = ones(2);
  const Tensor b = ones(3);
  const std::function<Tensor()> jobs[] = {[&] { return MatMul(a, a); },
                                          [&] {
                                            (void)AllReduce(a, {.group_size = 2});
                                            return AllReduce(b, {.group_size = 2});
                                          }};
  for (const auto& job : jobs) {
    ASSERT_OK(job());
    ASSERT_OK(MatMul(own, own));
    Gate gate(On(1, 0), true);
    const Tensor result = job();
    EXPECT_OK(MatMul(own, own));
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_FALSE(result.IsReady());
    gate.Open();
    EXPECT_OK(result);
  }
}

TEST_P(Card, PriorityIsTheStreamsPriority) {
  SplitInto({{.memory_limit = MiB(8), .priority = -2},
             {.memory_limit = MiB(8), .sm_count = 8, .priority = -1}});
  EXPECT_EQ(StreamPriority(context_->LendStream("GPU:0")->cuda_stream), -2);
  EXPECT_EQ(StreamPriority(context_->LendStream("GPU:1")->cuda_stream), -1);
  EXPECT_FAILS(Other({{.memory_limit = MiB(8), .priority = -99}})->Initialize(), kInvalidArgument,
               "most urgent");
}

absl::Status RecordCores(const KernelContext& c) {
  c.ParallelFor(c.output().size(), 1, [&](int64_t begin, int64_t end) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    std::fill(c.output().as<int>() + begin, c.output().as<int>() + end,
              CPU_COUNT(&allowed) == 1 ? sched_getcpu() : -1);
  });
  return absl::OkStatus();
}

TEST(Cores, PinAVirtualCpusThreads) {
  static constexpr OpDef kCores = {
      .name = "TestCores",
      .min_inputs = 0,
      .infer = [](ShapeContext& c) { return c.AddOutput(DType::kInt32, {64}); },
      .cpu = {RecordCores}};
  ASSERT_OK(RegisterOp(kCores));
  Context context(Emulated(0));
  const std::vector<int> cores = context.ListPhysicalDevices()[0].cores;
  if (cores.size() < 2) GTEST_SKIP() << "It needs two cores.";
  ASSERT_OK(context.SetVirtualDeviceConfiguration("CPU:0",
                                                  {{.cores = {cores[1]}}, {.cores = {cores[0]}}}));
  for (const int index : {0, 1}) {
    const DeviceScope on(context, "CPU:" + std::to_string(index));
    EXPECT_EQ(Values(Execute("TestCores", {})[0]), Doubles(64, cores[1 - index]));
  }
}

TEST(Cores, ALargeOpRunsOnThemEvenIfItNeverSharesItsWork) {
  static constexpr OpDef kWhere = {
      .name = "TestWhere",
      .infer = [](ShapeContext& c) { return c.AddOutput(DType::kInt32, {}); },
      .cpu = {[](const KernelContext& c) {
        *c.output().as<int>() = sched_getcpu();
        return absl::OkStatus();
      }}};
  ASSERT_OK(RegisterOp(kWhere));
  Context context(Emulated(0));
  const std::vector<int> cores = context.ListPhysicalDevices()[0].cores;
  if (cores.size() < 2) GTEST_SKIP() << "It needs two cores.";
  ASSERT_OK(context.SetVirtualDeviceConfiguration("CPU:0",
                                                  {{.cores = {cores[0]}}, {.cores = {cores[1]}}}));
  for (const int index : {0, 1}) {
    const DeviceScope on(context, "CPU:" + std::to_string(index));
    const Tensor large = Fill({512, 512}, 1);
    EXPECT_EQ(Values(Execute("TestWhere", {large})[0]), Doubles(1, cores[index]));
    EXPECT_EQ(Values(Max(MatMul(large, large))), Doubles{512});
  }
}

TEST(Cores, DefaultsRespectTheAffinityMask) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(Context(Emulated(0)).ListLogicalDevices()->at(0).threads, 1);
  }).join();
}

}  // namespace
}  // namespace tessera
