// What is particular to running on a plug-in. suites_test checks the results of the ops.
#include <thread>

#include "tessera/device/pjrt/client.h"
#include "tessera/tests/pjrt/watched.h"
#include "tessera/tests/train/toy.h"

namespace tessera {
namespace {

TEST_F(OnPlugin, AnOpIsCompiledOnceForAnyNumberAndDevice) {
  const Tensor x = Constant({1.F, 2.F, 3.F});
  EXPECT_EQ(Values(x * 2), Doubles({2, 4, 6}));
  const int64_t compiles = WatchedCount("compiles");
  const Tensor elsewhere = x.To("TPU:0");
  const DeviceScope on(context_, "TPU:0");
  EXPECT_EQ(Values(elsewhere * 3), Doubles({3, 6, 9}));
  EXPECT_EQ(WatchedCount("compiles"), compiles);
}

TEST_F(OnPlugin, TheCacheOfExecutablesIsBounded) {
  constexpr int64_t kMost = internal::pjrt::Client::kMaxExecutables;
  // A program that only returns its argument compiles fastest.
  for (int64_t size = 1; size <= kMost + 8; ++size) {
    ASSERT_OK(Slice(Constant(std::vector<float>(size)), {0}, {size}));
  }
  EXPECT_EQ(WatchedCount("executables"), kMost);
}

TEST_F(OnPlugin, AFunctionIsOneProgram) {
  Variable total(Constant({0.F, 0.F}));
  const Tensor table = Reshape(Range(0, 40, 1, DType::kFloat32), {20, 2});
  Function step([&](const Tensor& rows) {
    EXPECT_OK(total.AssignAdd(Sum(Tanh(Gather(table, rows) * 0) + 1, {0})));
    return total.Read() * 2;
  });
  const Tensor rows = Constant({3, 4, 5});
  const int64_t compiles = WatchedCount("compiles");
  EXPECT_EQ(Values(step(rows)), Doubles({6, 6}));
  const int64_t executions = WatchedCount("executions");
  const int64_t uploads = WatchedCount("uploads");
  const Tensor again = step(rows);
  EXPECT_EQ(WatchedCount("executions"), executions + 1);
  EXPECT_EQ(WatchedCount("uploads"), uploads);
  EXPECT_EQ(again.ToVector<float>().value(), std::vector<float>({12, 12}));
  EXPECT_LE(WatchedCount("compiles"), compiles + 2);  // One may be the cast in Values.

  EXPECT_FAILS(step(Constant({3, 20, -1})), kInvalidArgument, "GatherV2", "index 20", "[0, 20)");
  EXPECT_EQ(Values(total.Read()), Doubles({6, 6}));
}

TEST_F(OnPlugin, IndicesAreCheckedAheadOfProducts) {
  Variable total(Constant({0.F, 0.F}));
  const Tensor table = Reshape(Range(0, 40, 1, DType::kFloat32), {20, 2});
  Function step([&](const Tensor& weights, const Tensor& rows, const Tensor& divisors) {
    const Tensor picked = Gather(table, FloorDiv(rows, divisors));
    EXPECT_OK(total.AssignAdd(Sum(MatMul(weights, picked), {0})));
    return total.Read();
  });
  const Tensor weights = Fill({1, 2}, 1, DType::kFloat32);
  const Tensor rows = Constant({6, 40});
  const Tensor divisors = Constant({2, 4});
  EXPECT_EQ(Values(step(weights, rows, divisors)), Doubles({26, 28}));
  const int64_t executions = WatchedCount("executions");
  EXPECT_OK(step(weights, rows, divisors).Wait());
  EXPECT_EQ(WatchedCount("executions"), executions + 2);

  EXPECT_FAILS(step(weights, rows, Constant({1, 2})), kInvalidArgument, "index 20", "[0, 20)");
  EXPECT_FAILS(step(weights, rows, Constant({0, 4})), kInvalidArgument, "zero");
  EXPECT_EQ(Values(total.Read()), Doubles({52, 56}));
}

TEST_F(OnPlugin, IndicesFromTheHostNeedNoDownload) {
  const Tensor table = Range(0, 40, 2, DType::kFloat32);
  const Tensor last = Constant({19});
  Function pick([&](const Tensor& rows) {
    return Gather(table, Reshape(Slice(rows, {1}, {2}), {2, 1})) + Gather(table, last);
  });
  const Tensor from_cpu = Constant({1, 2, 3}).To("CPU:0").To("TPU:3");
  EXPECT_EQ(Values(pick(from_cpu)), Doubles({42, 44}));
  const int64_t downloads = WatchedCount("downloads");
  EXPECT_OK(pick(from_cpu).Wait());
  EXPECT_OK(pick(Constant({0, 0, 19})).Wait());
  EXPECT_OK(Gather(table, Constant({int64_t{19}})).Wait());
  EXPECT_EQ(WatchedCount("downloads"), downloads);

  // An element that is out of range is no error if the Function does not use it.
  EXPECT_EQ(Values(pick(Constant({20, 0, 1}))), Doubles({38, 40}));
  EXPECT_FAILS(pick(Constant({0, 0, 20})), kInvalidArgument, "index 20");
  EXPECT_FAILS(pick(Constant({0, -1, 0})), kInvalidArgument, "index -1");
  EXPECT_FAILS(pick(from_cpu * 7), kInvalidArgument, "index 21");
}

TEST_F(OnPlugin, IndicesFromTheHostAreCheckedOnceTheyChange) {
  const Tensor table = Range(0, 20, 1, DType::kFloat32);
  const Tensor beyond = Constant({20});
  Function shifted([&](const Tensor& rows) { return Gather(table, rows + 1); });
  Function narrowed([&](const Tensor& rows) {
    return Gather(Fill({300}, 1), Cast(Cast(rows, DType::kInt8), DType::kInt32));
  });
  Function captured(
      [&](const Tensor& rows) { return Gather(table, rows) + Gather(table, beyond); });
  EXPECT_FAILS(shifted(Constant({19})), kInvalidArgument, "index 20");
  EXPECT_FAILS(narrowed(Constant({255})), kInvalidArgument, "index -1");
  EXPECT_FAILS(captured(Constant({0})), kInvalidArgument, "index 20");

  Variable rows(Constant({19}));
  EXPECT_OK(rows.AssignAdd(Constant({1})));
  EXPECT_FAILS(Gather(table, rows.Read()), kInvalidArgument, "index 20");
}

TEST_F(OnPlugin, ANegativeConstantStaysNegative) {
  const Tensor back = Constant({-1});
  Function pick(
      [&](const Tensor& table) { return Gather(table, Select(back < 0, back + 3, back)); });
  EXPECT_EQ(Values(pick(Constant({10.F, 20.F, 30.F}))), Doubles({30}));
}

TEST_F(OnPlugin, IndicesThatComeFromProductsAreCheckedToo) {
  const Tensor table = Constant({10.F, 20.F});
  Function pick([&](const Tensor& x) { return Gather(table, Cast(MatMul(x, x), DType::kInt32)); });
  EXPECT_EQ(Values(pick(Fill({1, 1}, 1, DType::kFloat32))), Doubles({20}));
  EXPECT_FAILS(pick(Fill({1, 1}, 2, DType::kFloat32)), kInvalidArgument, "index 4", "[0, 2)");
}

TEST_F(OnPlugin, ProductsAskForTf32OnlyWhenAllowed) {
  const Tensor x = Constant(std::vector<float>(121), {11, 11});
  ASSERT_OK(MatMul(x, x));
  EXPECT_THAT(WatchedProgram(), testing::HasSubstr("HIGHEST"));
  ASSERT_OK(MatMul(x, x, {.allow_tf32 = true}));
  EXPECT_THAT(WatchedProgram(), testing::Not(testing::HasSubstr("HIGHEST")));
}

TEST_F(OnPlugin, RandomNumbersHaveTheBitsOfTheCpus) {
  const auto draw = [](DType dtype) -> std::vector<Doubles> {
    const Tensor key = Constant(std::vector<int64_t>{-0x123456789ABCDEF, int64_t{7} << 33});
    return {Values(RandomUniform(key, {20000}, dtype)), Values(RandomNormal(key, {20000}, dtype)),
            Values(RandomPermutation(key, 1000))};
  };
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    const std::vector<Doubles> on_plugin = draw(dtype);
    const DeviceScope on(context_, "CPU:0");
    const std::vector<Doubles> on_cpu = draw(dtype);
    for (size_t i = 0; i < on_cpu.size(); ++i) {
      EXPECT_TRUE(IsNear(on_plugin[i], on_cpu[i], 0)) << DTypeName(dtype) << " " << i;
    }
  }
}

TEST_F(OnPlugin, AnOpWithoutALoweringFailsByNameOrFallsBack) {
  static constexpr OpDef kFirst = {
      .name = "FirstElement",
      .infer = [](ShapeContext& c) { return c.AddOutput(DType::kFloat32, {}); },
      .cpu = {[](const KernelContext& c) {
        *c.output().as<float>() = *c.input(0).as<float>();
        return absl::OkStatus();
      }}};
  ASSERT_OK(RegisterOp(kFirst));
  const Tensor x = Constant({5.F, 6.F});
  EXPECT_FAILS(Execute("FirstElement", {x})[0], kUnimplemented, "FirstElement", "TPU:3",
               "StableHLO");
  context_.SetSoftPlacement(true);
  Function twice([](const Tensor& y) { return Execute("FirstElement", {y * 2 + 1})[0] * 2 - 2; });
  EXPECT_EQ(Values(twice(x)), Doubles({20}));
  EXPECT_GE(context_.GetPlacementCounts().soft_fallbacks, 1);
}

TEST_F(OnPlugin, CopiesAndGradientsReachEveryOtherDevice) {
  for (const char* other : {"CPU:0", "GPU:0", "TPU:7"}) {
    for (const DType dtype : EveryDType()) {
      const Tensor x = Cast(Constant({1, 0, 1}), dtype);
      EXPECT_EQ(Values(x.To(other).To("TPU:3")), Doubles({1, 0, 1}));
    }
    const Tensor x = Constant({1.F, 2.F});
    GradientTape tape;
    tape.Watch(x);
    const DeviceScope on(context_, other);
    const Tensor gradient = tape.Gradient(Sum(Square(x)), x);
    EXPECT_EQ(gradient.device(), "/device:TPU:3");
    EXPECT_EQ(Values(gradient), Doubles({2, 4}));
  }
}

TEST_F(OnPlugin, ItsMemoryIsNotShared) {
  float value = 1;
  EXPECT_FAILS(ToDlpack(Constant(1.F)), kUnimplemented, "does not share");
  EXPECT_FAILS(WrapBuffer(context_, "TPU:0", &value, DType::kFloat32, {}, nullptr), kUnimplemented,
               "TPU:0");
  EXPECT_FAILS(Allocator::Create(context_, "TPU:0"), kUnimplemented, "does not share");
}

TEST_F(OnPlugin, StatsComeFromThePluginAndFreedTensorsLeaveIt) {
  const double free = Stat("avg. free memory (MB)");
  {
    const Tensor x = Fill({MiB(2)}, 1, DType::kFloat32) + 1;
    ASSERT_OK(x);
    EXPECT_EQ(Stat("avg. free memory (MB)"), free - 8);
  }
  EXPECT_EQ(Stat("avg. free memory (MB)"), free);
  EXPECT_GE(Stat("avg. peak memory (MB)"), 8);
  EXPECT_FAILS(Fill({GiB(1)}, 1, DType::kFloat32), kResourceExhausted, "TPU:3");
}

TEST_F(OnPlugin, AFileThatIsLoadedInPiecesIsJoinedOnce) {
  const Tensor x = Range(0, 3'000'000, 1, DType::kInt64);
  const std::string path = WriteFile("large.safetensors", "");
  ASSERT_OK(SaveSafetensors({.tensors = {{"x", x}}}, path));
  const Tensor loaded = LoadSafetensors(context_, path, "TPU:3").value().tensors.at("x");
  EXPECT_EQ(Values(Max(Abs(loaded - x))), Doubles({0}));
  const int64_t uploads = WatchedCount("uploads");
  ASSERT_OK(loaded - x);
  EXPECT_EQ(WatchedCount("uploads"), uploads);
}

TEST_F(OnPlugin, ThreadsKeepTheirOwnResultsAndErrors) {
  const Tensor table = Range(0, 100, 1, DType::kFloat32);
  Function look_up([&](const Tensor& index) { return Gather(table, index) * 2; });
  std::vector<std::jthread> threads(4);
  for (int t = 0; t < 4; ++t) {
    threads[t] = std::jthread([&, t] {
      const DeviceScope on(context_, "TPU:3");
      for (int i = 0; i < 100; ++i) {
        const Tensor result = look_up(Constant(i + t * 20));
        if (i + t * 20 < 100) {
          EXPECT_EQ(result.Item<float>().value(), 2 * (i + t * 20));
        } else {
          EXPECT_FAILS(result, kInvalidArgument, std::to_string(i + t * 20));
        }
      }
    });
  }
}

class PluginTraining : public testing::Test {
 protected:
  Doubles Train(const char* accelerator, int devices, std::shared_ptr<Recording> log) {
    Context context(Emulated(0));
    EXPECT_OK(context.Configure(EightTpus()));
    const Toy model;
    const TrainerOptions options = {
        .strategy = {.accelerator = accelerator, .devices = devices},
        .max_epochs = 2,
        .default_root_dir = WriteFile(accelerator + std::to_string(devices), "") + ".d",
        .loggers = {std::move(log)},
        .log_every_n_steps = 1,
        .callbacks = {std::make_shared<DeviceStatsMonitor>()}};
    const std::unique_ptr<Trainer> trainer = Trainer::Create(context, options).value();
    EXPECT_OK(
        trainer->Fit(model, Loader(ToyRows(context, 64), {.batch_size = 4, .shuffle = true})));
    return Weights(model);
  }
};

TEST_F(PluginTraining, OneAndEightDevicesMatchTheCpuAndLogTheirMemory) {
  for (const int devices : {1, 8}) {
    const auto log = std::make_shared<Recording>();
    EXPECT_TRUE(IsNear(Train("tpu", devices, log),
                       Train("cpu", devices, std::make_shared<Recording>()), 1e-4));
    const Scalars& first = log->logged.begin()->second;
    const std::string last_device = "TPU:" + std::to_string(devices - 1);
    EXPECT_GT(first.at(last_device + "/avg. free memory (MB)"), 1000);
    EXPECT_GT(first.at(last_device + "/avg. peak memory (MB)"), 0);
  }
}

}  // namespace
}  // namespace tessera
