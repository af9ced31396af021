// Functions as each kind of device compiles them.

#include "absl/strings/str_split.h"
#include "tessera/base/text_file.h"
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

}  // namespace
}  // namespace tessera::internal
