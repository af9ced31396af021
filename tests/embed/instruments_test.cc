#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "tessera/testing.h"
#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/probes.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

using Json = nlohmann::json;

TEST(Testing, EachFaultFiresWhereAndWhenItIsAskedTo) {
  Context context = MakeTestContext({{GiB(16), GiB(16)}, std::chrono::microseconds(50), 1});
  const Tensor a = Constant(context, 1.F);
  const Tensor b = a.To("GPU:1");
  const Function twice([](const Tensor& x) { return x + x; });
  const auto expect_fault = [&](Fault::Site site, absl::StatusCode code,
                                const std::function<Tensor()>& step) {
    const auto fault = FaultInjection::Start(context, {site, "GPU:1", 1, 1}).value();
    EXPECT_OK(a + a);
    EXPECT_OK(step());
    EXPECT_TRUE(HasFailed(step().Wait(), code, {"injected", "/device:GPU:1"}));
    EXPECT_EQ(Values(step()), Doubles{2});
    EXPECT_EQ(fault->times_fired(), 1);
  };
  expect_fault(Fault::kAllocation, absl::StatusCode::kResourceExhausted, [&] { return b + b; });
  expect_fault(Fault::kLaunch, absl::StatusCode::kInternal, [&] { return b + b; });
  expect_fault(Fault::kLaunch, absl::StatusCode::kInternal, [&] { return twice(b); });
  expect_fault(Fault::kCopy, absl::StatusCode::kInternal,
               [&] { return (a + a).To("GPU:1").To("GPU:0"); });
  expect_fault(Fault::kCollective, absl::StatusCode::kUnavailable, [&] {
    const Tensor peer = AllReduce(b, {.group_size = 2});
    return AllReduce(a, {.group_size = 2});
  });
  EXPECT_FAILS(FaultInjection::Start(context, {.device = "GPU:2"}), kNotFound, "unknown device");
}

std::vector<Json> EventsOf(const Profiler& profiler, const std::string& device,
                           const std::string& name) {
  const std::string path = WriteFile("trace.json", "");
  EXPECT_OK(profiler.Save(path));
  const Json trace = Json::parse(std::ifstream(path));
  Json track;
  std::vector<Json> events;
  for (const Json& event : trace.at("traceEvents")) {
    if (event["ph"] == "M" && event["args"]["name"] == device) track = event["pid"];
    if (event["pid"] == track && event["name"] == name) events.push_back(event);
  }
  return events;
}

using Profiling = HardwareTest;
TESSERA_ON_ALL_DEVICES(Profiling);

TEST_P(Profiling, ATraceHasOpsCopiesWaitsAndMemoryOnEachDevicesTrack) {
  SplitInto({{.memory_limit = MiB(64)}, {.memory_limit = MiB(64), .label = "batch"}});
  const Tensor before = On(0, 1.F) * 2;
  auto profiler = Profiler::Start(*context_).value();
  const Tensor early = AllReduce(before + before, {.group_size = 2});
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const Tensor held = Occupy(1, MiB(3));
  ASSERT_OK(AllReduce(before.To("batch"), {.group_size = 2}));

  const std::string first = "/device:" + Name(0);
  const std::string second = "/device:" + Name(1) + " (batch)";
  EXPECT_EQ(EventsOf(*profiler, first, "AddV2").size(), 1);
  EXPECT_EQ(EventsOf(*profiler, first, "Mul").size(), 0);
  EXPECT_EQ(EventsOf(*profiler, second, "Copy").size(), 1);
  EXPECT_GE(EventsOf(*profiler, second, "memory").at(0)["args"]["allocated"], MiB(3));
  const std::vector<Json> wait = EventsOf(*profiler, first, "AllReduce waits");
  EXPECT_GE(wait.at(1)["ts"].get<double>() - wait.at(0)["ts"].get<double>(), 20'000);

  profiler = Profiler::Start(*context_, {.max_events = 2}).value();
  for (int i = 0; i < 5; ++i) static_cast<void>(before + before);
  EXPECT_EQ(EventsOf(*profiler, first, "AddV2").size(), 2);
}

using ProfilingOnGpus = HardwareTest;
TESSERA_ON_GPUS(ProfilingOnGpus);

TEST_P(ProfilingOnGpus, TimesAreThoseOfTheDevice) {
  SplitInto({{.memory_limit = MiB(64), .sm_count = 16}});
  const Tensor x = On(0, 1.F) + 1;
  const auto profiler = Profiler::Start(*context_).value();
  Gate gate(x);
  const Tensor queued = x + x;
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  gate.Open();
  EXPECT_GE(EventsOf(*profiler, "/device:GPU:0", "AddV2").at(0)["ts"], 45'000);
}

}  // namespace
}  // namespace tessera
