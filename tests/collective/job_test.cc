// Collectives between processes. Each test starts copies of this program as its ranks.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

using namespace std::chrono_literals;

sockaddr_in Loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }

class Jobs : public HardwareTest {
 protected:
  // In the test's own process, this runs the ranks and returns false. In a rank, it joins the job.
  // `victim` is a rank that dies. With `as_hosts`, NCCL takes each rank for a host of its own.
  bool IsRankOf(int size, int slices = 1, int victim = -1, bool as_hosts = true) {
    if (std::getenv("TESSERA_LAUNCHER") == nullptr) {
      RunRanks(size, victim, as_hosts);
      return false;
    }
    cluster_ = DetectCluster().value();
    SplitInto(
        std::vector<VirtualDevice>(slices, {.memory_limit = MiB(512), .sm_count = sm_count_}));
    for (int i = 0; i < slices; ++i) names_.push_back(Name(i));
    EXPECT_OK(JoinJob(*context_, cluster_, {.timeout = 60s, .silence = silence_}));
    scope_.emplace(*context_, Name(0));
    return !HasFailure();
  }

  int rank() const { return cluster_.rank; }
  Group World() { return Group::World(*context_, names_, 60s).value(); }
  // Among the first `size` ranks.
  static void ExpectANewGroupWorks(int size) {
    EXPECT_EQ(Values(AllReduce(Constant(1), {.group_size = size, .group_key = 99})),
              Doubles{1.0 * size});
  }
  void MatchDefinitions(const std::string& transport);

  Cluster cluster_;
  std::vector<std::string> names_;
  std::chrono::milliseconds silence_ = 30s;
  std::optional<int> sm_count_;
  std::optional<DeviceScope> scope_;

 private:
  static void RunRanks(int size, int victim, bool as_hosts) {
    const std::string port = std::to_string(FreePort());
    std::vector<Process> ranks;
    for (int i = 0; i < size; ++i) {
      const std::string rank = std::to_string(i);
      ranks.push_back(
          StartThisTest({"TESSERA_LAUNCHER=tessera", "TESSERA_TOKEN=secret", "TESSERA_PORT=" + port,
                         "RANK=" + rank, "LOCAL_RANK=" + rank, "WORLD_SIZE=" + std::to_string(size),
                         "NCCL_HOSTID=" + (as_hosts ? rank : "one")}));
    }
    for (int i = 0; i < size; ++i) {
      if (i != victim) ExpectToPass(ranks[i]);
    }
    if (victim < 0) return;
    kill(ranks[victim].pid(), SIGKILL);
    EXPECT_EQ(ranks[victim].Wait().exit_status, 128 + SIGKILL);
  }
};
TESSERA_ON_ALL_DEVICES(Jobs);

void Jobs::MatchDefinitions(const std::string& transport) {
  const Group world = World();
  EXPECT_EQ(world.transport(), transport);
  const int size = world.size();
  for (const DType type : EveryDType()) {
    if (type == DType::kBool) continue;
    const int64_t part = type == DType::kFloat32 ? 20001 : 5;
    std::vector<Tensor> x(size);
    for (int r = 0; r < size; ++r)
      x[r] = Cast(FloorMod(Range(r, r + size * part) * (r + 1), 3), type);
    const auto share = [&](const Tensor& t, int r) { return Split(t, size, 0)[r]; };
    using Member = std::function<Tensor(int)>;
    const std::pair<Member, Member> cases[] = {
        {[&](int r) { return world.AllReduce(x[r]); }, [&](int) { return AddN(x); }},
        {[&](int r) { return world.AllReduce(x[r], MergeOp::kMul); },
         [&](int) { return Prod(Stack(x), {0}); }},
        {[&](int r) { return world.AllReduce(x[r] * size, MergeOp::kAdd, FinalOp::kDiv); },
         [&](int) { return AddN(x); }},
        {[&](int r) { return world.AllReduce({x[r] * 0, x[r]}, MergeOp::kMax)[1]; },
         [&](int) { return Max(Stack(x), {0}); }},
        {[&](int r) { return world.ReduceScatter(x[r], MergeOp::kMin); },
         [&](int r) { return share(Min(Stack(x), {0}), r); }},
        {[&](int r) { return world.AllGather(x[r]); }, [&](int) { return Concat(x, 0); }},
        {[&](int r) { return world.Broadcast(x[r], size - 1); },
         [&](int) { return Tensor(x.back()); }},
        {[&](int r) { return world.AllToAll(x[r]); },
         [&](int r) { return Slice(Stack(x), {0, r * part}, {-1, part}); }}};
    for (const auto& each : cases) {
      std::vector<Tensor> got;
      for (const std::string& name : names_) {
        const DeviceScope on(*context_, name);
        got.push_back(each.first(world.first_rank() + static_cast<int>(got.size())));
      }
      for (int i = 0; i < std::ssize(got); ++i) {
        EXPECT_TRUE(IsNear(Values(got[i]), Values(each.second(world.first_rank() + i)), 0))
            << DTypeName(type) << ", case " << &each - cases;
      }
    }
  }
}

TEST_P(Jobs, TwoProcessesOfTwoSlicesMatchTheDefinitions) {
  if (IsRankOf(2, 2)) MatchDefinitions(on_card() ? "nccl" : "ucc");
}

TEST_P(Jobs, SlicesWithSmsOfTheirOwnMatchTheDefinitions) {
  if (on_cpu()) GTEST_SKIP() << "A CPU has no SMs.";
  sm_count_ = 16;
  if (IsRankOf(2, 2)) MatchDefinitions(on_card() ? "nccl" : "ucc");
}

TEST_P(Jobs, OneContextAfterAnotherLeaksNothing) {
  if (!IsRankOf(2)) return;
  const auto count_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  ASSERT_OK(World().Barrier());
  scope_.reset();
  context_.reset();
  int64_t after_first = 0;
  for (int i = 0; i < 12; ++i) {
    if (i == 1) after_first = count_descriptors();
    Context context(Emulated(0));
    ASSERT_OK(JoinJob(context, cluster_, {.timeout = 60s}));
    if (i % 2 == 1) {
      // A barrier connects the transport, and sends nothing through it.
      const DeviceScope on(context, "CPU:0");
      EXPECT_OK(Group::World(context, {"CPU:0"}, 60s).value().Barrier());
      continue;
    }
    EXPECT_EQ(Values(AllReduce(Constant(context, i + rank()), {.group_size = 2})),
              Doubles{2. * i + 1});
  }
  EXPECT_LE(count_descriptors(), after_first);
}

TEST_P(Jobs, AJobThatWasSuspendedAsAWholeGoesOn) {
  silence_ = 3s;
  if (!IsRankOf(2)) return;
  const Group world = Group::World(*context_, names_, 4s).value();
  ASSERT_OK(World().AllReduce(Constant(1)));
  // Rank 0 is waiting for rank 1 when both are stopped, for longer than any of their limits.
  const Tensor early = rank() == 0 ? world.AllReduce(Constant(1)) : Tensor();
  const std::string pid = std::to_string(getpid());
  Process({"sh", "-c", "kill -STOP " + pid + "; sleep 5; kill -CONT " + pid}).Wait();
  EXPECT_EQ(Values(rank() == 0 ? early : world.AllReduce(Constant(1))), Doubles{2});
}

TEST_P(Jobs, ThreeProcessesOnOneDeviceGoThroughTheHost) {
  if (IsRankOf(3, 1, -1, false)) MatchDefinitions("ucc");
}

TEST_P(Jobs, DisagreementsAndFailedMembersFailEveryRank) {
  if (!IsRankOf(2)) return;
  const Group world = World();
  const bool odd = rank() == 1;
  EXPECT_FAILS(AllReduce(Constant(1), {.group_size = 2 + rank()}), kInternal,
               "but that group has size", "of rank 1");
  EXPECT_FAILS(world.AllReduce(Fill({2 + rank()}, 1)), kInvalidArgument, "float32[3]", "of rank 1");
  EXPECT_FAILS(world.AllReduce(odd ? Constant(1) : Constant(1.f)), kInvalidArgument, "int32[]");
  EXPECT_FAILS(odd ? world.AllGather(Constant({1})) : world.AllReduce(Constant({1})),
               kInvalidArgument, "disagree on the op");
  EXPECT_FAILS(world.AllReduce(Constant(1), odd ? MergeOp::kMin : MergeOp::kMax), kInvalidArgument,
               "merge op");
  EXPECT_FAILS(world.Broadcast(Constant(1), rank()), kInvalidArgument, "root");
  EXPECT_FAILS(world.AllReduce(odd ? Sqrt(Constant(1)) : Constant(1)), kInvalidArgument, "Sqrt");
  EXPECT_FAILS(world.AllReduce(Gather(Constant({1}), Constant(rank()))), kInvalidArgument,
               "index 1");
  context_->Sync().IgnoreError();
  {
    const Tensor hog = Occupy(0, odd ? MiB(511) : 1);
    EXPECT_FAILS(world.AllReduce(Occupy(0, MiB(1))), kResourceExhausted, "out of memory");
  }
  // The input and the result fit, but not what dividing needs before or after the transfer.
  for (const int64_t room : {10, 14}) {
    const Tensor hog = Occupy(0, odd ? MiB(512 - room) : 1);
    EXPECT_FAILS(world.AllReduce(Fill({1 << 20}, 1), MergeOp::kAdd, FinalOp::kDiv),
                 kResourceExhausted, "rank 1");
  }
  EXPECT_EQ(Values(world.AllReduce(Constant(1))), Doubles{2});
}

TEST_P(Jobs, AnAbsentMemberAnAbortOrAClosedContextEndsTheWait) {
  if (!IsRankOf(3)) return;
  const Group world = World();
  const Group other = World();
  if (rank() < 2) {
    EXPECT_FAILS(AllReduce(Constant(1), {.group_size = 3, .timeout = 1s}), kDeadlineExceeded,
                 "of the 3 members");
  }
  const Tensor aborted = rank() < 2 ? other.AllReduce(Constant(1)) : Tensor();
  ASSERT_OK(world.Barrier());
  if (rank() == 2) {
    other.Abort("enough");
    return;
  }
  EXPECT_FAILS(aborted, kAborted, "rank 2", "enough");
  EXPECT_FAILS(world.Barrier(), kUnavailable, "rank 2 has closed its Context");
  ExpectANewGroupWorks(2);
}

TEST_P(Jobs, APeerKilledBeforeTheCollectiveIsNoticedAtOnce) {
  if (!IsRankOf(3, 1, 2)) return;
  const Group world = World();
  if (rank() == 2) std::this_thread::sleep_for(200ms), raise(SIGKILL);
  // Neither the silence nor the timeout could end this with these words.
  EXPECT_FAILS(world.AllReduce(Constant(1)), kUnavailable, "rank 2", "died");
  ExpectANewGroupWorks(2);
}

TEST_P(Jobs, APeerKilledBeforeAKeysFirstUseIsNoticedThoughItsChildLives) {
  silence_ = 2s;  // Sooner than the child ends, and with other words.
  if (!IsRankOf(2, 1, 1)) return;
  if (rank() == 1) {
    if (fork() == 0) {
      sleep(3);
      _exit(0);
    }
    raise(SIGKILL);
  }
  for (const int key : {1, 2}) {
    EXPECT_FAILS(AllReduce(Constant(1), {.group_size = 2, .group_key = key}), kUnavailable,
                 "rank 1", "died");
  }
}

TEST_P(Jobs, ARankThatLeavesDisturbsNoGroupWithoutIt) {
  if (!IsRankOf(3)) return;
  const Group world = World();
  const AllReduceOptions pair = {.group_size = 2};
  const Tensor early = rank() == 0 ? AllReduce(Constant(1), pair) : Tensor();
  ASSERT_OK(world.Barrier());
  if (rank() == 2) return;
  EXPECT_FAILS(world.Barrier(), kUnavailable, "rank 2");
  EXPECT_EQ(Values(rank() == 0 ? early : AllReduce(Constant(1), pair)), Doubles{2});
}

TEST_P(Jobs, APeerKilledDuringTheCollectiveGivesNoWrongResult) {
  if (!IsRankOf(3, 1, 2)) return;
  const Group world = World();
  const Tensor ones = Fill({1 << 22}, 1);
  ASSERT_OK(world.AllReduce(ones));
  std::vector<Tensor> sums(24);
  for (Tensor& sum : sums) sum = world.AllReduce(ones);
  if (rank() == 2 && sums[2].Wait().ok()) raise(SIGKILL);
  for (const Tensor& sum : sums) {
    if (!sum.Wait().ok()) continue;
    EXPECT_EQ(Values(Stack({Min(sum), Max(sum)})), (Doubles{3, 3}));
  }
  EXPECT_FAILS(sums.back(), kUnavailable, "rank 2");
  ExpectANewGroupWorks(2);
}

TEST_P(Jobs, ARankMayExitDuringTheCollective) {
  if (!IsRankOf(2)) return;
  const Group world = World();
  const Tensor ones = Fill({1 << 22}, 1);
  std::vector<Tensor> sums(24);
  for (Tensor& sum : sums) sum = world.AllReduce(ones);
  ASSERT_OK(sums[0]);
  if (rank() == 0) {
    EXPECT_FAILS(world.Barrier(), kUnavailable, "rank 1");
  } else {
    [[maybe_unused]] static const Context* const volatile never_destroyed = context_.release();
  }
}

TEST_P(Jobs, RanksThatCannotReachEachOtherGetNoResult) {
  if (!IsRankOf(2, 1, -1, false)) return;
  setenv("UCX_TLS", "self", 1);
  const Group world = World();
  for (const int64_t size : {2, 512, 1 << 20}) {
    const Tensor x = Fill({size}, 1);
    EXPECT_FAILS(world.AllReduce(x), kUnavailable, "reach each other");
    EXPECT_FAILS(world.ReduceScatter(x), kUnavailable, "reach each other");
    EXPECT_FAILS(world.Broadcast(x, 0), kUnavailable, "reach each other");
  }
}

TEST_P(Jobs, SurvivorsOfRank0KeepTheirLocalGroups) {
  if (!IsRankOf(2, 1, 0)) return;
  const Group world = World();
  if (rank() == 0) std::this_thread::sleep_for(200ms), raise(SIGKILL);
  EXPECT_FAILS(world.AllReduce(Constant(1)), kUnavailable, "rank 0");
  EXPECT_EQ(Values(Group::Create(*context_, names_)->AllReduce(Constant(5))), Doubles{5});
}

TEST_P(Jobs, APeerThatFallsSilentIsLost) {
  silence_ = 3s;
  if (!IsRankOf(2, 1, 1)) return;
  const Group world = World();
  if (rank() == 1) std::this_thread::sleep_for(200ms), raise(SIGSTOP);
  EXPECT_FAILS(world.AllReduce(Constant(1)), kUnavailable, "rank 1", "link is cut");
}

TEST(Rendezvous, AdmitsOnlyHoldersOfTheTokenAndSurvivesStrayClients) {
  const Cluster first = {.world_size = 2, .rendezvous_port = FreePort(), .token = "secret"};
  const auto join = [](const Cluster& cluster) {
    Context context(Emulated(0));
    const absl::Status status = JoinJob(context, cluster, {.timeout = 20s});
    return status.ok() ? Group::World(context, {"CPU:0"}).status() : status;
  };
  const std::jthread host([&] { EXPECT_OK(join(first)); });
  Cluster second = first;
  second.rank = 1;
  second.token = "secre";
  EXPECT_FAILS(join(second), kPermissionDenied, "TESSERA_TOKEN");
  second.token = "secret";
  second.world_size = 3;
  EXPECT_FAILS(join(second), kFailedPrecondition, "this job has 2 ranks");
  second.world_size = 2;
  second.job_id = "another";
  EXPECT_FAILS(join(second), kFailedPrecondition, "\"another\"", "TESSERA_PORT");
  second.job_id.clear();
  std::vector<int> strays;
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), std::string("\0\0\0\3\xFF\xFF\xFF", 7),
        std::string("\0\0", 2)}) {
    sockaddr_in address = Loopback(*first.rendezvous_port);
    strays.push_back(socket(AF_INET, SOCK_STREAM, 0));
    ASSERT_EQ(connect(strays.back(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
    EXPECT_EQ(write(strays.back(), bytes.data(), bytes.size()), std::ssize(bytes));
  }
  EXPECT_OK(join(second));
  for (const int stray : strays) close(stray);
}

TEST(Rendezvous, NamesTheRanksThatNeverCome) {
  Context context(Emulated(0));
  const Cluster cluster = {.launcher = "slurm", .world_size = 4, .rendezvous_port = FreePort()};
  EXPECT_FAILS(JoinJob(context, cluster, {.timeout = 1s}), kDeadlineExceeded, "1-3", "started");
}

}  // namespace
}  // namespace tessera
