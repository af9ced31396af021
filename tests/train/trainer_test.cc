#include <filesystem>
#include <thread>

#include "tessera/testing.h"
#include "tessera/tests/train/toy.h"

namespace tessera {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Key;

using Training = TrainTest;
TESSERA_ON_ALL_DEVICES(Training);

TEST_P(Training, LearnsInEveryPrecision) {
  for (const char* precision :
       {"32-true", "64-true", "16-true", "bf16-true", "16-mixed", "bf16-mixed"}) {
    TrainerOptions options = On(2);
    options.strategy.precision = precision;
    options.max_epochs = 15;
    options.trace = precision[0] == '1';
    ASSERT_OK(Fit(Toy(), options, 6)) << precision;
    EXPECT_LT(trainer_->progress().metrics.at("val_loss"), 0.1) << precision;
  }
}

// 36 rows make nine batches of 4, so one replica has five and the other four.
TEST_P(Training, ReplicasMatchOneDeviceAndStayBitIdentical) {
  const Toy alone;
  ASSERT_OK(Fit(alone, On(1), 8));
  EXPECT_EQ(trainer_->strategy().name(), "single_device");
  const double loss = trainer_->progress().metrics.at("val_loss");
  for (const auto [devices, batch_size, accumulated, trace] :
       {std::array{2, 4, 1, 0}, {2, 4, 1, 1}, {2, 2, 2, 0}, {1, 2, 4, 1}, {1, 8, 1, 1}}) {
    const Toy model;
    TrainerOptions options = On(devices);
    options.accumulate_grad_batches = accumulated;
    options.trace = trace != 0;
    options.callbacks = {std::make_shared<AfterEachStep>(
        [&, last = devices - 1](Trainer&) { EXPECT_EQ(Weights(model, 0), Weights(model, last)); })};
    ASSERT_OK(Fit(model, options, batch_size));
    EXPECT_EQ(trainer_->progress().step, 10);
    EXPECT_TRUE(IsNear(Weights(model), Weights(alone), 1e-5))
        << devices << " " << accumulated << " " << trace;
    EXPECT_NEAR(trainer_->progress().metrics.at("val_loss"), loss, 1e-5);
  }
}

TEST_P(Training, BucketsAreReducedWhileTheBackwardPassRuns) {
  std::vector<std::string> ops;
  context_->SetLogSink([&, thread = std::this_thread::get_id()](std::string_view line) {
    if (std::this_thread::get_id() == thread) ops.emplace_back(line.substr(0, line.find(' ')));
  });
  TrainerOptions options = On(2);
  options.max_steps = 1;
  context_->SetLogPlacement(true);
  ASSERT_OK(Fit(Toy(), options, 4));
  context_->SetLogSink(nullptr);
  EXPECT_EQ(std::ranges::count(ops, "AllReduce"), 2);
  EXPECT_GT(std::count(std::ranges::find(ops, "AllReduce"), ops.end(), "MatMul"), 0);
}

TEST_P(Training, TheModelReturnsToTheCpuAlsoAfterAFailure) {
  const int64_t before = on_cpu() ? 0 : context_->GetMemoryInfo(Name(1))->reserved_bytes;
  for (const int fault : {0, 1, 2, 3}) {
    Toy model;
    std::unique_ptr<FaultInjection> injected;
    std::atomic<int> steps = 0;
    model.on_step = [&](const Rows& batch) {
      EXPECT_EQ(model.parameters()[0].parameter.variable().device(), CurrentReplica()->device);
      EXPECT_EQ(batch.x.device(), CurrentReplica()->device);
      if (CurrentReplica()->index == 0 || ++steps != 3) return;
      if (fault == 1) throw std::runtime_error("bad luck");
      if (fault > 1)
        injected = *FaultInjection::Start(
            *context_, {fault == 2 ? Fault::kAllocation : Fault::kCollective, Name(1)});
    };
    const absl::Status status = Fit(model, On(2), 4);
    EXPECT_THAT(status.ToString(), testing::HasSubstr(fault == 0   ? "OK"
                                                      : fault == 1 ? "bad luck"
                                                                   : "injected"));
    for (const auto& [name, parameter] : model.parameters()) {
      EXPECT_EQ(parameter.copies().size(), 1);
      EXPECT_EQ(parameter.Read().device(), "/device:CPU:0");
    }
    EXPECT_EQ(context_->GetMemoryInfo(Name(1))->current_bytes, 0);
    EXPECT_EQ(context_->GetMemoryInfo(Name(1))->reserved_bytes, before);
  }
}

TEST_P(Training, AResumedRunIsBitIdentical) {
  for (const auto [devices, trace, stop] : {std::array{1, 1, 7}, {2, 0, 5}, {2, 0, 3}}) {
    TrainerOptions options = On(devices);
    options.strategy.precision = "16-mixed";
    options.trace = trace != 0;
    options.log_every_n_steps = 1;
    const Toy unbroken(0.25);
    ASSERT_OK(Fit(unbroken, options, 4));
    const std::string folder = trainer_->run_dir();
    options.max_steps = stop;
    ASSERT_OK(Fit(Toy(0.25), options, 4));
    options.max_steps.reset();
    resume_next_from_ = trainer_->run_dir() + "/last.safetensors";
    options.strategy.seed = 99;
    const Toy resumed(0.25);
    ASSERT_OK(Fit(resumed, options, 4));
    EXPECT_EQ(Weights(resumed), Weights(unbroken));
    EXPECT_NE(trainer_->run_dir(), folder);
    EXPECT_EQ(Contents(trainer_->run_dir() + "/metrics.csv"), Contents(folder + "/metrics.csv"));
  }
}

TEST_P(Training, ACheckpointLoadsOnAnotherLayout) {
  const Toy unbroken;
  ASSERT_OK(Fit(unbroken, On(3), 2));
  TrainerOptions options = On(3);
  options.max_steps = 4;
  ASSERT_OK(Fit(Toy(), options, 2));
  options = {.strategy = {.accelerator = "cpu"}, .max_epochs = 2, .barebones = true};
  const std::string saved = resume_next_from_ = trainer_->run_dir() + "/last.safetensors";
  EXPECT_FAILS(Fit(Toy(), options, 5), kInvalidArgument, "6 rows in a batch", "now there are 5");
  resume_next_from_ = saved;
  const Toy resumed;
  ASSERT_OK(Fit(resumed, options, 6));
  EXPECT_TRUE(IsNear(Weights(resumed), Weights(unbroken), 1e-5));
}

TEST_P(Training, AStrategyAloneSavesAndLoadsItsOptimizers) {
  const Rows rows = ToyRows(*context_, 8);
  const auto step = [&](Strategy& strategy, const Toy& model) {
    return strategy.Run([&](const Replica& replica) {
      const Rows own = ToDevice(rows, replica.device);
      return strategy.Step({0.5}, [&](size_t) { return MseLoss(model.net(own.x), own.y); });
    });
  };
  const Toy first(0.5);
  const Toy second(0.5);
  const auto saver = Strategy::Create(*context_, On(2).strategy).value();
  const auto loader = Strategy::Create(*context_, On(2).strategy).value();
  ASSERT_OK(saver->SetUp(first));
  ASSERT_OK(saver->Attach(AdamW(first.parameters(), {.learning_rate = 0.125})));
  ASSERT_OK(step(*saver, first));
  const Doubles saved = Weights(first);
  ASSERT_OK(saver->Save(root_ + "/state", {{"note", "kept"}}));
  EXPECT_EQ(Weights(first), saved);

  ASSERT_OK(loader->SetUp(second));
  EXPECT_EQ(loader->Load(root_ + "/state").value().at("note"), "kept");
  ASSERT_EQ(loader->optimizers().size(), 1);
  EXPECT_EQ(loader->optimizers()[0].learning_rate(), 0.125);
  ASSERT_OK(step(*saver, first));
  ASSERT_OK(step(*loader, second));
  EXPECT_NE(Weights(first), saved);
  EXPECT_EQ(Weights(second, 1), Weights(first));

  const Toy third;
  ASSERT_OK(loader->SetUp(third));
  ASSERT_OK(loader->Attach(Sgd(third.parameters())));
  const Doubles untouched = Weights(third);
  EXPECT_FAILS(loader->Load(root_ + "/state"), kInvalidArgument, "other kinds");
  EXPECT_EQ(Weights(third), untouched);
}

TEST_P(Training, AnOverflowSkipsTheStepAndHalvesTheScale) {
  TrainerOptions options = On(2);
  options.strategy.precision = "16-mixed";
  const Toy model;
  const auto strategy = Strategy::Create(*context_, options.strategy).value();
  ASSERT_OK(strategy->SetUp(model));
  ASSERT_OK(strategy->Attach(model.MakeOptimizer()));
  const Doubles before = Weights(model);
  // Only the second replica overflows, and only while the scale is 65536.
  const auto step = [&](const Replica& replica) {
    const double weight = replica.rank == 1 ? 1.25 : 1e-3;
    return strategy->Step({weight}, [&](size_t) {
      return Sum(Cast(Autocast(model.parameters()[3].parameter), DType::kFloat32));
    });
  };
  ASSERT_OK(strategy->Run(step));
  EXPECT_EQ(Weights(model), before);
  ASSERT_OK(strategy->Save(root_ + "/state"));
  EXPECT_EQ(
      Values(LoadSafetensors(*context_, root_ + "/state")->tensors.at("tessera/scaler/scale")),
      Doubles{32768});
  ASSERT_OK(strategy->Run(step));
  EXPECT_NEAR(Weights(model).back(), before.back() - 0.02, 1e-6);
}

TEST_P(Training, TheMonitorLogsEachDeviceAndNeedsALogger) {
  const auto logger = std::make_shared<Recording>();
  TrainerOptions options = On(2);
  options.log_every_n_steps = 4;
  options.loggers = {logger};
  options.callbacks = {std::make_shared<DeviceStatsMonitor>()};
  ASSERT_OK(Fit(Toy(), options, 4));
  EXPECT_THAT(logger->logged, ElementsAre(Key(4), Key(5), Key(8), Key(10)));
  EXPECT_THAT(logger->logged[5],
              testing::IsSupersetOf({Key("epoch"), Key("loss"), Key("val_loss")}));
  EXPECT_FALSE(logger->logged[4].contains("val_loss"));
  EXPECT_GT(logger->logged[8][Name(1) + "/allocated_bytes.all.current"], 0);
  EXPECT_THAT(logger->logged[8],
              Contains(Key(Name(0) + (on_cpu() ? "/cpu_percent" : "/memory.used (MB)"))));
  EXPECT_THAT(logger->logged[8], Contains(Key("loss")));

  options.loggers.clear();
  options.enable_logger = false;
  EXPECT_FAILS(Fit(Toy(), options, 4), kFailedPrecondition, "no logger");
  EXPECT_EQ(trainer_->progress().step, 0);
}

using Options = TrainTest;
INSTANTIATE_TEST_SUITE_P(On, Options, testing::Values(Hardware::kCpu), HardwareName);

TEST_P(Options, LimitTheStepsTaken) {
  const auto steps_with = [&](const std::function<void(TrainerOptions&)>& change) {
    TrainerOptions options = On(1);
    change(options);
    EXPECT_OK(Fit(Toy(), options, 4));
    return trainer_->progress().step;
  };
  EXPECT_EQ(steps_with([](auto& o) { o.fast_dev_run = 3; }), 3);
  EXPECT_EQ(steps_with([](auto& o) { o.barebones = true; }), 18);
  EXPECT_EQ(steps_with([](auto& o) {
              o.enable_logger = o.enable_checkpointing = false;
              o.max_steps = 11;
            }),
            11);
  EXPECT_FALSE(std::filesystem::exists(root_));
  EXPECT_EQ(steps_with([](auto& o) { o.limit_train_batches = 1, o.enable_logger = false; }), 2);
  EXPECT_FALSE(std::filesystem::exists(root_ + "/run_0/metrics.csv"));
  EXPECT_TRUE(std::filesystem::exists(root_ + "/run_0/last.safetensors"));
  EXPECT_EQ(steps_with([](auto& o) { o.limit_train_batches = 0.5, o.limit_val_batches = 0; }), 8);
  EXPECT_FALSE(trainer_->progress().metrics.contains("val_loss"));
  EXPECT_EQ(
      steps_with([](auto& o) { o.callbacks = {std::make_shared<AfterEachStep>(&Trainer::Stop)}; }),
      1);
}

struct Schedule : Callback {
  absl::Status OnEpochStart(Trainer& trainer) override {
    const Optimizer& optimizer = trainer.strategy().optimizers()[0];
    return optimizer.SetLearningRate(optimizer.learning_rate() / 2);
  }
  absl::Status OnEpochEnd(Trainer& trainer) override {
    calls += "e";
    return trainer.SaveCheckpoint(trainer.run_dir() + "/epoch" +
                                  std::to_string(trainer.progress().epoch));
  }
  void OnFitEnd(Trainer&, const absl::Status& outcome) override { calls += outcome.ToString(); }
  std::string calls;
};

TEST_P(Options, AResumedRunRepeatsNoHook) {
  const auto schedule = std::make_shared<Schedule>();
  TrainerOptions options = On(1);
  options.callbacks = {schedule};
  const Toy unbroken;
  ASSERT_OK(Fit(unbroken, options, 4));
  options.max_steps = 11;
  ASSERT_OK(Fit(Toy(), options, 4));
  options.max_steps.reset();
  for (const char* name : {"/run_1/last.safetensors", "/run_1/epoch0"}) {
    resume_next_from_ = root_ + name;
    schedule->calls.clear();
    const Toy resumed;
    ASSERT_OK(Fit(resumed, options, 4));
    EXPECT_EQ(Weights(resumed), Weights(unbroken));
    EXPECT_EQ(schedule->calls, "eOK");
  }
}

TEST_P(Options, ValidateKeepsTheWeightsAndRefusesToInterruptFit) {
  const Toy model;
  const Loader rows(ToyRows(*context_, 4), {});
  TrainerOptions options = On(1);
  options.callbacks = {std::make_shared<AfterEachStep>([&](Trainer& trainer) {
    EXPECT_FAILS(trainer.Validate(model, rows), kFailedPrecondition, "in Fit already");
  })};
  ASSERT_OK(Fit(model, options, 36));
  const Doubles trained = Weights(model);
  options.strategy.precision = "bf16-true";
  EXPECT_THAT(Trainer::Create(*context_, options).value()->Validate(model, rows).value(),
              Contains(Key("val_loss")));
  EXPECT_EQ(Weights(model), trained);
}

TEST_P(Options, TheLossScaleGrowsAfter2000GoodSteps) {
  const Toy model;
  const auto strategy =
      Strategy::Create(*context_, {.accelerator = "cpu", .precision = "16-mixed"}).value();
  ASSERT_OK(strategy->SetUp(model));
  ASSERT_OK(strategy->Attach(Sgd({model.parameters()[3]})));
  for (int step = 1; step <= 2000; ++step) {
    ASSERT_OK(strategy->Run([&](const Replica&) {
      return strategy->Step({1}, [&](size_t) { return Sum(model.parameters()[3].parameter); });
    }));
    if (step < 1999) continue;
    ASSERT_OK(strategy->Save(root_ + "/state"));
    EXPECT_EQ(
        Values(LoadSafetensors(*context_, root_ + "/state")->tensors.at("tessera/scaler/scale")),
        Doubles{step == 2000 ? 131072.0 : 65536});
  }
}

TEST_P(Options, OneSeedDecidesEverything) {
  const auto weights = [&](uint64_t seed) {
    const Toy model(0.5);
    TrainerOptions options = On(2);
    options.strategy.seed = seed;
    EXPECT_OK(Fit(model, options, 4));
    return Weights(model);
  };
  EXPECT_EQ(weights(1), weights(1));
  EXPECT_NE(weights(1), weights(2));
}

TEST_P(Options, MistakesAreNamed) {
  const auto with = [&](const std::function<void(TrainerOptions&)>& change) {
    TrainerOptions options = On(2);
    change(options);
    return Fit(Toy(), options, 4);
  };
  EXPECT_FAILS(with([](auto& o) { o.strategy.accelerator = "gpu"; }), kFailedPrecondition,
               "No supported gpu backend found");
  EXPECT_FAILS(with([](auto& o) { o.strategy.name = "ddp"; }), kInvalidArgument, "ddp_spawn");
  EXPECT_FAILS(with([](auto& o) { o.strategy.name = "data_paralel"; }), kInvalidArgument,
               "\"data_parallel\"");
  EXPECT_FAILS(with([](auto& o) { o.log_every_n_steps = 0; }), kInvalidArgument,
               "log_every_n_steps");
  EXPECT_FAILS(with([](auto& o) { o.limit_train_batches = 0.01; }), kInvalidArgument,
               "leaves none");
  resume_next_from_ = "absent";
  EXPECT_FAILS(Fit(Toy(), On(1), 4), kNotFound, "absent");
  EXPECT_FAILS(with([](auto& o) { o.default_root_dir = WriteFile("plain", ""); }),
               kFailedPrecondition, "cannot be written");
  EXPECT_FAILS(Fit(Toy(), On(1), 0), kInvalidArgument, "batch_size");
  EXPECT_FAILS(Fit(Toy(), On(1), 4, 0), kInvalidArgument, "no batch");
}

struct Tpus : Platform {
  std::string type() const override { return "TPU"; }
  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool) override {
    return std::vector(2, PhysicalDevice{.memory_bytes = GiB(1)});
  }
  absl::StatusOr<Backend> Open(const PhysicalDevice& physical, const LogicalDevice&) override {
    return MakeHostBackend(physical);
  }
  DeviceStats Telemetry(const PhysicalDevice&) override { return {{"avg. peak memory (MB)", 24}}; }
};

TEST(Accelerators, ARegisteredTypeTrainsAndReportsItsOwnStats) {
  Context context({{MakeEmulatedPlatform({}), std::make_shared<Tpus>()}});
  const auto logger = std::make_shared<Recording>();
  const auto trainer =
      Trainer::Create(context, {.strategy = {.accelerator = "tpu"},
                                .max_steps = 1,
                                .default_root_dir = WriteFile("tpu", "") + ".d",
                                .loggers = {logger},
                                .log_every_n_steps = 1,
                                .callbacks = {std::make_shared<DeviceStatsMonitor>()}})
          .value();
  ASSERT_OK(trainer->Fit(Toy(), Loader(ToyRows(context, 2), {})));
  EXPECT_EQ(logger->logged[1]["TPU:1/avg. peak memory (MB)"], 24);
}

TEST(Defaults, WithoutAGpuAreOneCpu) {
  Context context(Emulated(0));
  const auto trainer = Trainer::Create(context).value();
  EXPECT_EQ(trainer->strategy().name(), "single_device");
  EXPECT_EQ(trainer->strategy().root_device(), "/device:CPU:0");
}

}  // namespace
}  // namespace tessera
