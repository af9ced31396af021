#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/probes.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

int64_t ThreadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(Context, EnsuresAtLeastNVirtualCpus) {
  Context context(Emulated(0));
  EXPECT_FAILS(context.EnsureVirtualCpus(0), kInvalidArgument, "1 to");
  ASSERT_OK(context.EnsureVirtualCpus(3));
  EXPECT_OK(context.EnsureVirtualCpus(2));
  EXPECT_FAILS(context.EnsureVirtualCpus(4), kFailedPrecondition, "already split into 3");
  EXPECT_EQ(context.ListLogicalDevices()->size(), 3);
  EXPECT_OK(context.EnsureVirtualCpus(3));
}

TEST(Context, ARejectedCallChangesNothing) {
  Context context(Emulated());
  const Config good = {.devices = {{.name = "GPU:0", .virtual_devices = {{GiB(1)}}}},
                       .intra_op_threads = 2};
  ASSERT_OK(context.Configure(good));
  EXPECT_FAILS(
      context.Configure(Config{.devices = {{.name = "GPU:0", .virtual_devices = {{GiB(99)}}}},
                               .soft_placement = true}),
      kInvalidArgument, "fits");
  EXPECT_FAILS(context.SetVirtualDeviceConfiguration("GPU:0", {}), kInvalidArgument,
               "0 virtual devices");
  EXPECT_FAILS(context.SetIntraOpThreads(-1), kInvalidArgument, "intra_op_threads");
  ASSERT_OK(context.Initialize());
  EXPECT_FAILS(context.Configure(Config{}), kFailedPrecondition, "Reconfigure");
  EXPECT_TRUE(context.GetConfig().value() == good);
  EXPECT_OK(context.Configure(good));
}

TEST(Context, ObeysTheEnvironmentOnlyWhenAsked) {
  setenv("TESSERA_EMULATE_GPUS", "3x1GiB", 1);
  setenv("TESSERA_CONFIG",
         WriteFile("env.pbtxt", "gpu_options { visible_device_list: '2' }").c_str(), 1);
  const auto context = Context::FromEnvironment();
  const std::vector<PhysicalDevice> unasked = Context().ListPhysicalDevices();
  setenv("TESSERA_EMULATE_GPUS", "4", 1);
  EXPECT_FAILS(Context::FromEnvironment(), kInvalidArgument, "TESSERA_EMULATE_GPUS", "4x16GiB");
  unsetenv("TESSERA_EMULATE_GPUS");
  unsetenv("TESSERA_CONFIG");
  EXPECT_EQ(context.value()->ListLogicalDevices("GPU")->at(0).physical_device,
            "/physical_device:GPU:2");
  EXPECT_FALSE(unasked.back().emulated);
}

TEST(Context, StartsNoThreadUntilItHasWorkAndJoinsThemAll) {
  {
    const std::jthread starts_the_sanitizers_own([] {});
  }
  const auto settled = [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return ThreadCount();
  };
  const int64_t before = settled();
  {
    Context context(Emulated());
    ASSERT_OK(context.Initialize());
    EXPECT_EQ(ThreadCount(), before);
    const DeviceScope on(context, "CPU:0");
    const Tensor x = Fill({512, 512}, 1);
    EXPECT_OK(MatMul(x, x).To("GPU:0") + 1);
    EXPECT_GT(ThreadCount(), before);
  }
  EXPECT_EQ(settled(), before);
}

// A made-up accelerator, to show what an app's own Platform takes.
class ExamplePlatform : public Platform {
 public:
  ExamplePlatform(std::string type, int count) : type_(std::move(type)), count_(count) {}
  std::string type() const override { return type_; }
  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool) override {
    return std::vector(
        count_, PhysicalDevice{.model = "example", .memory_bytes = GiB(1), .splittable = false});
  }
  absl::StatusOr<Backend> Open(const PhysicalDevice& physical, const LogicalDevice&) override {
    return MakeHostBackend(physical);
  }
  DeviceStats Telemetry(const PhysicalDevice& physical) override {
    return {{"avg. free memory (MB)", 1000 + physical.index}, {"avg. peak memory (MB)", 24}};
  }

 private:
  std::string type_;
  int count_;
};

TEST(Platform, AnAppsOwnIsListedCountedPlacedOnAndAskedForStats) {
  Context context({{MakeEmulatedPlatform({}), std::make_shared<ExamplePlatform>("TPU", 8),
                    std::make_shared<ExamplePlatform>("IPU", 4)}});
  EXPECT_EQ(context.ListPhysicalDevices("IPU").back().name, "/physical_device:IPU:3");
  EXPECT_EQ(context.AutoDeviceCount("TPU"), 8);
  EXPECT_EQ(context.AutoDeviceCount("CPU"), 1);
  EXPECT_TRUE(context.IsAvailable("IPU"));
  EXPECT_FALSE(context.IsAvailable("GPU"));
  EXPECT_FAILS(context.SetVirtualDeviceConfiguration("TPU:0", {{MiB(8)}}), kUnimplemented,
               "cannot be split");
  const DeviceScope on(context, "IPU:2");
  const Tensor sum = Constant({1.f, 2.f}).To("TPU:7") + 1;
  EXPECT_EQ(sum.device(), "/device:IPU:2");
  EXPECT_EQ(Values(sum), (Doubles{2, 3}));
  const DeviceStats stats = context.GetDeviceStats("TPU:7").value();
  EXPECT_EQ(stats.at("avg. free memory (MB)"), 1007);
  EXPECT_EQ(stats.at("avg. peak memory (MB)"), 24);
}

TEST(Platform, ABadRegistrationFailsInitialization) {
  EXPECT_FAILS(Context({{nullptr}}).Initialize(), kInvalidArgument, "null platform");
  EXPECT_FAILS(Context({{std::make_shared<ExamplePlatform>("CPU", 1)}}).Initialize(),
               kInvalidArgument, "Two platforms");
  EXPECT_FAILS(Context(Emulated(1, 16)).Initialize(), kInvalidArgument, "GiB(16)");
}

class Lifetime : public HardwareTest {};
TESSERA_ON_ALL_DEVICES(Lifetime);

TEST_P(Lifetime, ATensorOutlivesItsContextAndCanOnlyBeRead) {
  const Tensor tensor = On(0, {1.f, 2.f}) * 2;
  context_.reset();
  EXPECT_EQ(Values(tensor), (Doubles{2, 4}));
  EXPECT_FAILS(tensor + tensor, kFailedPrecondition, "Context has been destroyed");
  EXPECT_FAILS(tensor.To("CPU:0"), kFailedPrecondition, "Context has been destroyed");
}

TEST_P(Lifetime, ContextsLiveSideBySideButDoNotMix) {
  const std::unique_ptr<Context> other = NewContext();
  const Tensor theirs = Constant(*other, 1.f);
  EXPECT_EQ(Values(theirs + 1), Doubles{2});
  EXPECT_FAILS(On(0, 1.f) + theirs, kInvalidArgument, "another Context");
}

// Runs `body` in a forked child, and says whether it held there.
bool HoldsInChild(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

class Fork : public HardwareTest {};
TESSERA_ON_GPUS(Fork);

TEST_P(Fork, AfterListingTheChildCanUseTheGpu) {
  // In a process of its own, since earlier tests have started CUDA in this one.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(context_->IsAvailable("GPU") && HoldsInChild([&] {
                      return (On(0, 2.f) * 3).Item<float>().value_or(0) == 6;
                    })
                        ? 0
                        : 1),
              testing::ExitedWithCode(0), "");
}

TEST_P(Fork, AfterInitializingTheChildFailsAtOnceWithTheCause) {
  Tensor tensor = On(0, 2.f);
  EXPECT_TRUE(HoldsInChild([&] {
    const auto blames_fork = [](const absl::Status& status) {
      return static_cast<bool>(HasFailed(status, absl::StatusCode::kFailedPrecondition, {"fork"}));
    };
    const bool held = blames_fork((tensor + 1).status()) && blames_fork(tensor.Wait()) &&
                      blames_fork(On(0, 1.f).status()) && blames_fork(context_->Sync()) &&
                      (!on_card() || blames_fork(NewContext()->Initialize()));
    tensor = {};
    context_.reset();
    return held;
  }));
  EXPECT_EQ(Values(tensor + 1), Doubles{3});
}

class Politeness : public HardwareTest {};
TESSERA_ON_CARDS(Politeness);

TEST_P(Politeness, LeavesTheCallersCudaContextAsItWas) {
  const std::jthread without_a_context([&] {
    const Tensor x = Reshape(On(0, {1.f, 2.f, 3.f, 4.f}), {2, 2});
    EXPECT_EQ(Values(Sum(MatMul(x, x) + x)), Doubles{64});
    EXPECT_OK(context_->Trim());
    EXPECT_EQ(CurrentCudaContext(), nullptr);
  });
}

}  // namespace
}  // namespace tessera
