// Each test starts copies of this program.
#include <csignal>
#include <filesystem>
#include <thread>

#include "tessera/tests/train/toy.h"

namespace tessera {
namespace {

class Processes : public TrainTest {
 protected:
  void SetUp() override {
    TrainTest::SetUp();
    if (is_copy()) root_ = std::getenv("TEST_ROOT");
  }

  static bool is_copy() { return std::getenv("TEST_ROOT") != nullptr; }
  Process StartCopy(std::vector<std::string> environment = {}) const {
    environment.push_back("TEST_ROOT=" + root_);
    return StartThisTest(environment);
  }

  // What a job of two gives must be what one device gives.
  void ExpectToMatchOneDevice(TrainerOptions options) {
    const Toy alone;
    TrainerOptions single = {.strategy = {.accelerator = "cpu", .cluster = Cluster()},
                             .max_epochs = 2,
                             .barebones = true};
    ASSERT_OK(Fit(alone, single, 8));
    const double loss = trainer_->progress().metrics.at("val_loss");

    const auto logger = std::make_shared<Recording>();
    options.loggers = {logger};
    options.log_every_n_steps = 2;
    options.callbacks = {std::make_shared<DeviceStatsMonitor>()};
    options.max_steps = 7;
    ASSERT_OK(Fit(Toy(), options, 4));
    const int rank = trainer_->strategy().first_rank();
    EXPECT_EQ(trainer_->strategy().world_size(), 2);
    EXPECT_EQ(logger->logged.size(), rank == 0 ? 4 : 0);
    if (rank == 0) {
      EXPECT_GT(logger->logged[2]["rank 1/" + Name(on_cpu() || options.strategy.num_nodes ? 0 : 1) +
                                  "/allocation.all.current"],
                0);
    }

    const Toy model;
    resume_next_from_ = trainer_->run_dir() + "/last.safetensors";
    options.max_steps.reset();
    options.trace = true;
    ASSERT_OK(Fit(model, options, 4));
    EXPECT_TRUE(IsNear(Weights(model), Weights(alone), 1e-5));
    EXPECT_NEAR(trainer_->progress().metrics.at("val_loss"), loss, 1e-5);
    ASSERT_OK(SaveWeights(model, root_ + "/rank" + std::to_string(rank)));
  }

  void ExpectEqualRanks() const {
    EXPECT_FALSE(Contents(root_ + "/rank0").empty());
    EXPECT_EQ(Contents(root_ + "/rank0"), Contents(root_ + "/rank1"));
  }

  // `place` is LOCAL_RANK for ranks of one host, and GROUP_RANK for a host each.
  void RunTwoRanks(const std::string& place = "LOCAL_RANK") const {
    const std::string port = "TESSERA_PORT=" + std::to_string(FreePort());
    const auto start = [&](const std::string& rank) {
      return StartCopy({port, "TORCHELASTIC_RUN_ID=1", "WORLD_SIZE=2", "RANK=" + rank,
                        "LOCAL_RANK=0", place + "=" + rank, "NCCL_HOSTID=" + rank});
    };
    for (const Process& rank : {start("0"), start("1")}) ExpectToPass(rank);
  }
};
TESSERA_ON_ALL_DEVICES(Processes);

TEST_P(Processes, UnderALauncherMatchOneDevice) {
  if (is_copy()) return ExpectToMatchOneDevice(On(2));
  RunTwoRanks();
  ExpectEqualRanks();
}

TEST_P(Processes, OnTwoNodesMatchOneDevice) {
  TrainerOptions options = On(1);
  options.strategy.num_nodes = 2;
  if (is_copy()) return ExpectToMatchOneDevice(options);
  RunTwoRanks("GROUP_RANK");
  ExpectEqualRanks();
}

TEST_P(Processes, ThatAreSpawnedMatchOneDevice) {
  TrainerOptions options = On(2);
  options.strategy.name = "ddp_spawn";
  options.strategy.cluster = Cluster();  // Even so, the spawned ranks spawn none.
  if (is_copy()) return ExpectToMatchOneDevice(options);
  ExpectToPass(StartCopy());
  ExpectEqualRanks();
}

TEST_P(Processes, WithTheirOwnUnevenDataFinishEqualAndShareAFailure) {
  if (!is_copy()) {
    RunTwoRanks();
    ExpectEqualRanks();
    return;
  }
  TrainerOptions options = On(2);
  options.strategy.num_nodes = 2;
  EXPECT_FAILS(Trainer::Create(*context_, options), kInvalidArgument, "num_nodes is 2",
               "2 processes");
  options.strategy.num_nodes = 1;
  options.strategy.seed = DetectCluster()->rank;
  const auto trainer = Trainer::Create(*context_, options).value();
  const int rank = trainer->strategy().first_rank();
  const Rows rows = ToyRows(*context_, rank == 0 ? 20 : 16);
  Toy model;
  EXPECT_FAILS(trainer->Fit(model, Loader(rows, {.batch_size = 4})), kInvalidArgument,
               "turn `shard` off");
  const Loader own(rows, {.batch_size = 4, .shard = false});
  ASSERT_OK(trainer->Fit(model, own));
  EXPECT_EQ(trainer->progress().step, 10);
  ASSERT_OK(SaveWeights(model, root_ + "/rank" + std::to_string(rank)));
  ASSERT_OK(trainer->SaveCheckpoint(root_ + "/first"));
  ASSERT_OK(trainer->strategy().Save(root_ + "/second"));
  const FitOptions resume = {root_ + (rank == 0 ? "/first" : "/second")};
  EXPECT_FAILS(Trainer::Create(*context_, options).value()->Fit(Toy(), own, resume),
               kFailedPrecondition, "different checkpoints");
  if (rank == 1) model.on_step = [](const Rows&) { throw std::runtime_error("bad luck"); };
  EXPECT_THAT(trainer->Fit(model, own).message(), testing::HasSubstr("bad luck"));
}

TEST_P(Processes, AKillDuringASaveLosesNothing) {
  TrainerOptions options = On(1);
  options.checkpoint_every_n_steps = 1;
  options.max_epochs = 1000;
  if (is_copy()) return void(Fit(Toy(0.25), options, 4).IgnoreError());
  const Process copy = StartCopy();
  // It is stopped until it is caught with a draft beside a finished checkpoint.
  const auto is_saving = [&] {
    std::error_code absent;
    return std::distance(std::filesystem::directory_iterator(root_ + "/run_0", absent), {}) == 3;
  };
  for (bool caught = false; !caught;) {
    kill(copy.pid(), SIGCONT);
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    ASSERT_TRUE(copy.Pause());
    caught = is_saving();
  }
  kill(copy.pid(), SIGKILL);
  EXPECT_EQ(copy.Wait().exit_status, 128 + SIGKILL);

  options.checkpoint_every_n_steps = 0;
  options.barebones = true;
  const std::string path = root_ + "/run_0/last.safetensors";
  options.max_steps =
      std::stoi(LoadSafetensors(*context_, path)->metadata.at("tessera/notes/step")) + 12;
  const Toy unbroken(0.25);
  const Toy resumed(0.25);
  ASSERT_OK(Fit(unbroken, options, 4));
  resume_next_from_ = path;
  ASSERT_OK(Fit(resumed, options, 4));
  EXPECT_EQ(Weights(resumed), Weights(unbroken));
}

TEST_P(Processes, OneRanksSigtermStopsAndSavesAllAtThatStep) {
  if (!is_copy()) return RunTwoRanks();
  TrainerOptions options = On(2);
  options.save_on_sigterm = true;
  // With this flag, the app's action looks like a handler to call.
  struct sigaction ignore = {};
  ignore.sa_handler = SIG_IGN;
  ignore.sa_flags = SA_SIGINFO;
  ASSERT_EQ(sigaction(SIGTERM, &ignore, nullptr), 0);
  options.callbacks = {std::make_shared<AfterEachStep>([](Trainer& trainer) {
    if (trainer.strategy().first_rank() == 1 && trainer.progress().step == 3) raise(SIGTERM);
  })};
  EXPECT_FAILS(Fit(Toy(), options, 4), kCancelled, "SIGTERM");
  const auto saved = LoadSafetensors(*context_, trainer_->run_dir() + "/last.safetensors");
  EXPECT_EQ(saved->metadata.at("tessera/notes/step"), "3");
}

TEST_P(Processes, ASpawnedRankThatEndsEarlyIsNoticedAtOnce) {
  if (!is_copy()) return ExpectToPass(StartCopy());
  if (std::getenv("RANK") != nullptr) _exit(7);
  TrainerOptions options = On(2);
  options.strategy.name = "ddp_spawn";
  // The timeout would end this with other words, after ten minutes.
  EXPECT_FAILS(Trainer::Create(*context_, options), kAborted, "rank 1 exited with status 7");
}

}  // namespace
}  // namespace tessera
