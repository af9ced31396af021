// Functions as each kind of device compiles them.

#include <thread>

#include "absl/strings/str_split.h"
#include "tessera/base/text_file.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/tensor/tensor_state.h"
#include "tessera/tests/graph/fusion_cases.h"
#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"

namespace tessera::internal {
namespace {

// Its first call launches single kernels, and a later one a captured graph.
Tensor RunSeveralTimes(const CaseBody& body, const Tensor& x) {
  const Function function(body);
  const Tensor first = function(x);
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(IsNear(Values(function(x)), Values(first), 0));
  return first;
}

std::string ProfileOf(Context& context, const std::function<void()>& work) {
  const auto profiler = Profiler::Start(context).value();
  work();
  const std::string path = WriteFile("fused.json", "");
  EXPECT_OK(profiler->Save(path));
  return ReadFile(path).value();
}

class Generated : public HardwareTest {};
TESSERA_ON_CARDS(Generated);

TEST_P(Generated, LayersKeepTheirPrecisionOnSlicesOfAnySize) {
  SplitInto({{.memory_limit = GiB(1), .sm_count = 8}, {.memory_limit = GiB(1)}});
  for (const int slice : {0, 1}) {
    const DeviceScope on(*context_, Name(slice));
    for (const FusionCase& each : LayerCases()) ExpectNoWorseThanEager(each, RunSeveralTimes);
  }
}

TEST_P(Generated, RandomProgramsKeepTheirPrecision) {
  const DeviceScope on(*context_, Name(0));
  for (unsigned seed = 0; seed < 35; ++seed)
    ExpectNoWorseThanEager(RandomCase(seed), RunSeveralTimes);
}

TEST_P(Generated, NanAndInfinityGoThroughAsTheyDoEagerly) {
  const DeviceScope on(*context_, Name(0));
  CaseWeights w(DType::kBFloat16);
  const Tensor odd =
      Cast(Constant({NAN, INFINITY, -INFINITY, 3e38F, 1e-38F, 0.F}, {6, 1}), DType::kBFloat16);
  const Tensor x = Abs(w(0, {6, 64})) * 0.25 * odd;
  const Tensor weights = Abs(w(1, {64, 64})) / 64;
  const CaseBody bodies[] = {
      [&](const Tensor& a) { return Relu(MatMul(a, weights)); },
      [&](const Tensor& a) { return LayerNorm(a, w(2, {64}), w(3, {64}), 0); },
      [&](const Tensor& a) { return Softmax(a); },
      [&](const Tensor& a) { return Concat({Mean(a, {1}), Max(a, {1}), Min(a, {0})}, 0); }};
  for (const CaseBody& body : bodies) {
    const Doubles eager = Values(body(x));
    EXPECT_TRUE(IsNear(Values(RunSeveralTimes(body, x)), eager, 0.02));
  }
}

class Compiled : public HardwareTest {};
TESSERA_ON_ALL_DEVICES(Compiled);

TEST_P(Compiled, TheProfilerNamesTheOpsWithinAKernel) {
  const DeviceScope on(*context_, Name(0));
  const Function function([](const Tensor& x) { return Tanh(Exp(x) + x); });
  const std::string profile =
      ProfileOf(*context_, [&] { EXPECT_OK(function(Constant({1.F, 2.F}))); });
  EXPECT_THAT(profile, testing::HasSubstr(
                           GetParam() == Hardware::kEmulated ? "Tanh" : "Fused(Exp AddV2 Tanh)"));
}

TEST_P(Compiled, ShapesShareOneArena) {
  const DeviceScope on(*context_, Name(0));
  const Function function(
      [](const Tensor& x) { return Sum(Cumsum(Cumsum(Tile(x, {1024}), 0), 0)); });
  for (const int64_t size : {256, 255, 254, 253}) EXPECT_OK(function(Fill({size}, 1)));
  EXPECT_LE(context_->GetMemoryInfo(Name(0))->current_bytes, MiB(3));
}

TEST_P(Compiled, ArgumentsMayKeepChangingTheirAddresses) {
  const DeviceScope on(*context_, Name(0));
  const Function function([](const Tensor& x) { return Cumsum(Cumsum(Cumsum(x, 0) + 1, 0), 0); });
  std::vector<std::pair<Tensor, Tensor>> calls;
  for (int call = 0; call < 40; ++call) {
    const Tensor x = Fill({2}, call);
    calls.emplace_back(x, function(x));
  }
  for (int call = 0; call < 40; ++call) {
    EXPECT_EQ(Values(calls[call].second), (Doubles{call + 1.0, 4.0 * call + 3}));
  }
}

TEST_P(Compiled, StretchesBetweenCopiesAndCollectivesAreOneLaunchEach) {
  SplitEvenly(2);
  const auto step = [&](int member, const Tensor& x) {
    const DeviceScope on(*context_, Name(member));
    const Tensor sum = AllReduce(x.To(Name(member)) * 2 + 1, {.group_size = 2});
    return (sum - 2) / 2;
  };
  const Function function([&](const Tensor& x) { return std::vector{step(0, x), step(1, x)}; });
  const Tensor x = On(0, {1.F, 2.F});
  const std::string profile = ProfileOf(*context_, [&] {
    for (const Tensor& result : function(x)) EXPECT_EQ(Values(result), (Doubles{2, 4}));
  });
  const std::vector<std::string> pieces = absl::StrSplit(profile, "\"Function\"");
  EXPECT_EQ(pieces.size(), 5);
}

TEST_P(Compiled, OpsDoNotWaitForACollectiveThatTheyDoNotDependOn) {
  SplitEvenly(2);
  const auto reduce = [](const Tensor& x, int key) {
    return AllReduce(x, {.group_size = 2, .group_key = key});
  };
  const auto rest = [&](const Tensor& x, const Tensor& late) {
    const Tensor after = late * 2 + 1;
    const Tensor before = x * 3 - 1;
    return std::pair(after, reduce(before, 2));
  };
  const Function whole([&](const Tensor& x) { return rest(x, reduce(x, 1)); });
  const Function part(rest);
  const Tensor x = On(0, {1.F});
  for (const bool is_argument : {false, true}) {
    const auto [after, second] = is_argument ? part(x, reduce(x, 1)) : whole(x);
    // The peer joins the first collective only with the result of the second.
    const DeviceScope on(*context_, Name(1));
    EXPECT_EQ(Values(reduce(reduce(On(1, {10.F}), 2), 1)), Doubles{13});
    EXPECT_EQ(Values(after), Doubles{27});
    EXPECT_EQ(Values(second), Doubles{12});
  }
}

// Two members that each add the sum of their arguments to a variable of their own.
class UpdatesAfterCollectives : public HardwareTest {
 protected:
  static constexpr int64_t kSize = 1 << 18;

  void SetUp() override {
    HardwareTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    SplitEvenly(2);
    for (const int member : {0, 1}) {
      const DeviceScope on(*context_, Name(member));
      weights_.emplace_back(Fill({kSize}, 1));
      steps_.emplace_back([weight = weights_.back()](const Tensor& x, const Tensor& index) {
        const Tensor sum = AllReduce(x * 2 + 1, {.group_size = 2});
        weight.Assign(weight * 2 + sum).IgnoreError();
        // The update does not depend on this, but must not happen if this fails.
        return Gather(x, index);
      });
    }
  }

  Tensor Step(int member, const HostValues& x = {1.F}, int index = 0) {
    const DeviceScope on(*context_, Name(member));
    return steps_[member](Constant(x), Constant(index));
  }
  Doubles Extremes(const Tensor& x) { return {Values(Min(x))[0], Values(Max(x))[0]}; }

  std::vector<Variable> weights_;
  std::vector<Function<Tensor(const Tensor&, const Tensor&)>> steps_;
};
TESSERA_ON_GPUS(UpdatesAfterCollectives);

TEST_P(UpdatesAfterCollectives, NeedNoSecondCopyOfTheVariable) {
  // Unlike the fixture's step, this one checks no index. A call that may yet fail has to keep the
  // old value beside the new one.
  const Function add_sum([](const Variable& weight, const Tensor& x) {
    const Tensor sum = AllReduce(x * 2 + 1, {.group_size = 2});
    weight.Assign(weight * 2 + sum).IgnoreError();
    return x * 3;
  });
  for (const int member : {0, 1, 1, 0, 0, 1}) {
    const DeviceScope on(*context_, Name(member));
    EXPECT_OK(add_sum(weights_[member], Constant({1.F})));
  }
  for (const int member : {0, 1}) {
    EXPECT_LT(context_->GetMemoryInfo(Name(member))->peak_bytes, on_card() ? MiB(2) : MiB(3));
    EXPECT_EQ(Extremes(weights_[member].Read()), (Doubles{50, 50}));
  }
}

TEST_P(UpdatesAfterCollectives, LeaveSnapshotsAsTheyWere) {
  const Tensor before = weights_[0].Read();
  std::ignore = Step(0);
  const Tensor pending = weights_[0].Read();
  for (const int member : {1, 0, 1}) std::ignore = Step(member);
  EXPECT_EQ(Extremes(before), (Doubles{1, 1}));
  EXPECT_EQ(Extremes(pending), (Doubles{8, 8}));
  EXPECT_EQ(Extremes(weights_[0].Read()), (Doubles{22, 22}));
}

TEST_P(UpdatesAfterCollectives, AreNotDeferredByThreadsThatWaitForTheirPeers) {
  const auto run = [&](int member) {
    const ScopedThreadState waits({.wait_for_peers = std::chrono::minutes(1)});
    for (int step = 0; step < 3; ++step) {
      std::ignore = Step(member);
      EXPECT_FALSE(IsPending(weights_[member].Read()));
    }
  };
  std::thread peer(run, 1);
  run(0);
  peer.join();
  for (const Variable& weight : weights_) EXPECT_EQ(Extremes(weight.Read()), (Doubles{50, 50}));
}

TEST_P(UpdatesAfterCollectives, AreDeferredIfThePeerComesAfterTheWait) {
  const ScopedThreadState waits({.wait_for_peers = std::chrono::milliseconds(1)});
  std::ignore = Step(0);
  EXPECT_TRUE(IsPending(weights_[0].Read()));
  std::ignore = Step(1);
  EXPECT_EQ(Extremes(weights_[0].Read()), (Doubles{8, 8}));
}

TEST_P(UpdatesAfterCollectives, AreDroppedIfTheCollectiveFails) {
  std::ignore = Step(0);
  const DeviceScope on(*context_, Name(1));
  EXPECT_FAILS(AllReduce(Constant({1.F, 2.F}), {.group_size = 2}), kInvalidArgument, "disagree");
  EXPECT_EQ(Extremes(weights_[0].Read()), (Doubles{1, 1}));
  context_->Sync().IgnoreError();
}

TEST_P(UpdatesAfterCollectives, AreDroppedIfTheirCallFailsLate) {
  // The failing member joins first in one round, and last in the other.
  for (const bool is_first : {true, false}) {
    if (!is_first) std::ignore = Step(1);
    const Tensor result = Step(0, {1.F}, 7);
    if (is_first) std::ignore = Step(1);
    EXPECT_FAILS(result, kInvalidArgument, "index 7");
    EXPECT_EQ(Extremes(weights_[0].Read()), (Doubles{1, 1}));
    context_->Sync().IgnoreError();
  }
}

}  // namespace
}  // namespace tessera::internal
