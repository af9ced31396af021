#include <malloc.h>

#include <thread>

#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

using namespace std::chrono_literals;

class Collectives : public HardwareTest {
 protected:
  Group MakeGroup(int size, std::chrono::milliseconds timeout = 20s) {
    std::vector<std::string> names(size);
    for (int i = 0; i < size; ++i) names[i] = Name(i);
    return Group::Create(*context_, names, timeout).value();
  }

  // Issues one call on each of the first `size` devices, last rank first.
  std::vector<Tensor> OnEach(int size, const std::function<Tensor(int)>& call) {
    std::vector<Tensor> results(size);
    for (int rank = size - 1; rank >= 0; --rank) {
      const DeviceScope on(*context_, Name(rank));
      results[rank] = call(rank);
    }
    return results;
  }

  void ExpectAllFail(const std::vector<Tensor>& results, absl::StatusCode code,
                     const std::vector<std::string>& words) {
    for (const Tensor& result : results) EXPECT_TRUE(HasFailed(result.Wait(), code, words));
    for (const Tensor& sum :
         OnEach(3, [](int) { return AllReduce(Constant(1), {.group_size = 3}); })) {
      EXPECT_EQ(Values(sum), Doubles{3}) << "after " << words[0];
    }
  }
};
TESSERA_ON_ALL_DEVICES(Collectives);

TEST_P(Collectives, MatchTheirDefinitionsForEveryNumericType) {
  SplitEvenly(3);
  const Group group = MakeGroup(3);
  for (const DType type : EveryDType()) {
    if (type == DType::kBool) continue;
    const int64_t part =
        type == DType::kFloat32 ? 50001 : 35;  // Odd, so that the parts are not aligned.
    const std::vector<Tensor> x = OnEach(3, [&](int rank) {
      return Cast(FloorMod(Range(rank, rank + 3 * part) * (rank + 1), 5), type);
    });
    const auto expect = [&](const std::function<Tensor(int)>& call,
                            const std::function<Tensor(int)>& want) {
      const std::vector<Tensor> got = OnEach(3, call);
      for (int rank = 0; rank < 3; ++rank) {
        EXPECT_EQ(got[rank].device(), "/device:" + Name(rank));
        EXPECT_TRUE(IsNear(Values(got[rank]), Values(want(rank)), 0)) << DTypeName(type);
      }
    };
    const auto third = [](const Tensor& t, int rank) { return Split(t, 3, 0)[rank]; };
    expect([&](int r) { return group.AllReduce(x[r]); }, [&](int) { return x[0] + x[1] + x[2]; });
    expect([&](int r) { return group.AllReduce(x[r], MergeOp::kMul); },
           [&](int) { return x[0] * x[1] * x[2]; });
    expect([&](int r) { return group.AllReduce(x[r] * 3, MergeOp::kMin, FinalOp::kDiv); },
           [&](int) { return Min(Stack(x), {0}); });
    expect([&](int r) { return group.AllReduce({x[r] * 0, x[r]}, MergeOp::kMax)[1]; },
           [&](int) { return Max(Stack(x), {0}); });
    expect([&](int r) { return group.ReduceScatter(x[r]); },
           [&](int r) { return third(AddN(x), r); });
    expect([&](int r) { return group.AllGather(x[r]); }, [&](int) { return Concat(x, 0); });
    expect([&](int r) { return group.Broadcast(x[r], 1); }, [&](int) { return Tensor(x[1]); });
    expect([&](int r) { return group.AllToAll(x[r]); },
           [&](int r) { return Concat({third(x[0], r), third(x[1], r), third(x[2], r)}, 0); });
  }
}

TEST_P(Collectives, ReduceInRankOrderAndServeLargeGroups) {
  SplitEvenly(70, MiB(2));
  const float terms[] = {1e8f, 1, -1e8f};
  for (const Tensor& sum : OnEach(70, [&](int r) {
         return AllReduce(Constant(r < 3 ? terms[r] : 1.f), {.group_size = 70});
       })) {
    EXPECT_EQ(Values(sum), Doubles{67});
  }
  const Group group = MakeGroup(70);
  EXPECT_EQ(Values(OnEach(70, [&](int r) { return group.AllToAll(Range(0, 70) * r); })[2]),
            Values(On(0, 2) * OnEach(1, [](int) { return Range(0, 70); })[0]));
}

TEST_P(Collectives, AMemberMayRunAheadAndPendingInputsKeepTheirTurn) {
  SplitEvenly(2);
  const AllReduceOptions pair = {.group_size = 2};
  const AllReduceOptions other = {.group_size = 2, .instance_key = 1};
  const Tensor first = AllReduce(AllReduce(On(0, 1), other), pair);
  const Tensor second = AllReduce(On(0, 100), pair);
  const Tensor peers_first = AllReduce(On(1, 10), pair);
  EXPECT_FALSE(peers_first.IsReady());
  EXPECT_OK(AllReduce(On(1, 2), other));
  EXPECT_EQ(Values(peers_first), Doubles{13});
  EXPECT_EQ(Values(AllReduce(On(1, 1000), pair)), Doubles{1100});
  EXPECT_EQ(Values(first + second), Doubles{1113});
}

TEST_P(Collectives, ABarrierWaitsForEveryMember) {
  SplitEvenly(2);
  const Group group = MakeGroup(2);
  const Tensor early = OnEach(1, [&](int) { return group.Barrier(); })[0];
  EXPECT_FALSE(early.IsReady());
  const DeviceScope on(*context_, Name(1));
  EXPECT_OK(group.Barrier());
  EXPECT_OK(early);
}

TEST_P(Collectives, GradientsMatchThoseOfTheSameArithmeticOnOneDevice) {
  SplitEvenly(2);
  const Group group = MakeGroup(2);
  const std::vector<Tensor> x = {On(0, {1.f, 0.f, 3.f, 4.f}), On(1, {5.f, 6.f, 3.f, -8.f})};
  using Member = std::function<Tensor(int)>;
  const auto half = [](const Tensor& t, int r) { return Split(t, 2, 0)[r]; };
  const std::pair<Member, Member> cases[] = {
      {[&](int r) { return group.AllReduce(x[r], MergeOp::kAdd, FinalOp::kDiv); },
       [&](int) { return (x[0] + x[1]) / 2; }},
      {[&](int r) { return group.AllReduce(x[r], MergeOp::kMul); },
       [&](int) { return x[0] * x[1]; }},
      {[&](int r) { return group.AllReduce(x[r], MergeOp::kMax); },
       [&](int) { return Max(Stack(x), {0}); }},
      {[&](int r) { return group.ReduceScatter(x[r], MergeOp::kMin); },
       [&](int r) { return half(Min(Stack(x), {0}), r); }},
      {[&](int r) { return group.AllGather(x[r]); }, [&](int) { return Concat(x, 0); }},
      {[&](int r) { return group.AllToAll(x[r]); },
       [&](int r) { return Concat({half(x[0], r), half(x[1], r)}, 0); }},
      {[&](int r) { return group.Broadcast(x[r], 1); }, [&](int) { return x[1] + x[0] * 0; }}};
  for (const auto& [collective, plain] : cases) {
    for (const bool both_losses : {true, false}) {
      const auto gradients = [&](const Member& member) {
        GradientTape tape;
        tape.Watch(x[0]);
        tape.Watch(x[1]);
        const std::vector<Tensor> y = OnEach(2, member);
        const Tensor loss = Sum(Square(y[1] + 1));
        const std::vector<Tensor> dx =
            tape.Gradient(both_losses ? loss + Sum(y[0]) : loss, {x[0], x[1]});
        return Values(Concat(dx, 0));
      };
      EXPECT_EQ(gradients(collective), gradients(plain));
    }
  }
}

TEST_P(Collectives, EachDisagreementFailsEveryMemberWithTheCause) {
  SplitEvenly(3);
  using enum absl::StatusCode;
  const auto odd_one = [&](const std::function<Tensor()>& call) {
    return OnEach(3, [&](int rank) {
      return rank == 1 ? call() : AllReduce(Constant({1.f}), {.group_size = 3});
    });
  };
  const std::string odd = "/device:" + Name(1);
  ExpectAllFail(odd_one([] { return AllReduce(Constant({1.f}), {.group_size = 2}); }), kInternal,
                {"has size 3", odd});
  ExpectAllFail(odd_one([] { return AllReduce(Constant({1.f, 2.f}), {.group_size = 3}); }),
                kInvalidArgument, {"float32[2]", odd});
  ExpectAllFail(odd_one([] { return AllReduce(Constant({1}), {.group_size = 3}); }),
                kInvalidArgument, {"int32[1]", odd});
  ExpectAllFail(odd_one([] { return AllGather(Constant({1.f}), {.group_size = 3}); }),
                kInvalidArgument, {"AllGather", odd});
  ExpectAllFail(odd_one([] {
                  return AllReduce(Constant({1.f}), {.group_size = 3, .merge_op = MergeOp::kMax});
                }),
                kInvalidArgument, {"merge op", odd});
  ExpectAllFail(odd_one([] {
                  return AllReduce(Constant({1.f}), {.group_size = 3, .final_op = FinalOp::kDiv});
                }),
                kInvalidArgument, {"final op", odd});
  ExpectAllFail(odd_one([] {
                  return AllReduce(Constant({1.f}),
                                   {.group_size = 3, .communication_hint = "fast"});
                }),
                kInvalidArgument, {"hint", odd});
  ExpectAllFail(odd_one([] { return AllReduce(Sqrt(Constant({1})), {.group_size = 3}); }),
                kInvalidArgument, {"Sqrt", odd});
  const Group group = MakeGroup(3);
  ExpectAllFail(OnEach(3, [&](int rank) { return group.Broadcast(Constant(1), rank / 2); }),
                kInvalidArgument, {"root"});
  const Tensor hog = Occupy(1, MiB(64) - 256);
  const std::vector<Tensor> starved =
      odd_one([] { return AllReduce(Constant({1.f}), {.group_size = 3}); });
  for (const Tensor& result : starved)
    EXPECT_FAILS(result, kResourceExhausted, odd, "out of memory");
}

TEST_P(Collectives, AnAbsentMemberAnAbortOrAClosedContextEndsTheWait) {
  SplitEvenly(3);
  const auto join = [](int) { return AllReduce(Constant(1), {.group_size = 3, .timeout = 200ms}); };
  EXPECT_OK(OnEach(3, join)[0]);
  std::vector<Tensor> waiting = OnEach(2, join);
  EXPECT_FAILS(waiting[0], kDeadlineExceeded);
  waiting.push_back(AllReduce(On(2, 1), {.group_size = 3}));  // Too late.
  ExpectAllFail(waiting, absl::StatusCode::kDeadlineExceeded, {"Missing: /device:" + Name(2)});

  const Group group = MakeGroup(3);
  waiting = OnEach(2, [&](int) { return group.AllReduce(Constant(1)) + 1; });
  group.Abort("the robot has stopped");
  ExpectAllFail(waiting, absl::StatusCode::kAborted, {"the robot has stopped"});
  ExpectAllFail(OnEach(3, [&](int) { return group.Barrier(); }), absl::StatusCode::kAborted,
                {"robot"});

  const Group fresh = MakeGroup(3);
  waiting = OnEach(2, [&](int) { return fresh.AllReduce(Constant(1)); });
  context_.reset();
  for (const Tensor& result : waiting) EXPECT_FAILS(result, kCancelled, "destroyed");
}

TEST_P(Collectives, CallsStayInStepAfterATimeout) {
  SplitEvenly(2);
  const auto call = [&](int member, int value, std::chrono::milliseconds timeout = 60s,
                        int instance = 0) {
    return AllReduce(On(member, value),
                     {.group_size = 2, .instance_key = instance, .timeout = timeout});
  };
  for (const Tensor& early : {call(0, 1), call(0, 2, 50ms)}) EXPECT_FAILS(early, kDeadlineExceeded);
  const Tensor elsewhere = call(1, 100, 60s, 1);
  EXPECT_EQ(Values(call(0, 200, 60s, 1)), Doubles{300});
  const Tensor third = call(0, 3);
  for (const int late : {10, 20}) EXPECT_FAILS(call(1, late), kDeadlineExceeded, "already failed");
  EXPECT_EQ(Values(call(1, 30)), Doubles{33});
}

TEST_P(Collectives, AnAbortReachesACallWhoseInputIsPending) {
  SplitEvenly(2);
  const Tensor held =
      AllReduce(AllReduce(On(0, 1), {.group_size = 2}), {.group_size = 1, .group_key = 8});
  ASSERT_OK(AbortGroup(*context_, 8, "enough"));
  EXPECT_OK(AllReduce(On(1, 1), {.group_size = 2}));
  EXPECT_FAILS(held, kAborted, "enough");
}

TEST_P(Collectives, AGroupsRanksFollowItsListAndATimeoutNamesThem) {
  SplitEvenly(2);
  const Group group = Group::Create(*context_, {Name(1), Name(0)}).value();
  const Tensor first = group.AllGather(On(0, {10}));
  EXPECT_EQ(Values(group.AllGather(On(1, {11}))), (Doubles{11, 10}));
  const Tensor root = group.Broadcast(On(1, 11), 0);
  EXPECT_EQ(Values(group.Broadcast(On(0, 10), 0)), Doubles{11});
  const auto soon = std::chrono::milliseconds(20);
  EXPECT_FAILS(Group::Create(*context_, group.devices(), soon)->AllReduce(On(0, 1)),
               kDeadlineExceeded, "Missing: rank 0");
}

TEST_P(Collectives, AGroupRefusesStrangers) {
  SplitEvenly(3);
  EXPECT_FAILS(MakeGroup(2).AllReduce(On(2, 1)), kInvalidArgument, "not in the Group");
  EXPECT_FAILS(Group::Create(*context_, {Name(0), Name(0)}), kInvalidArgument, "twice");
  EXPECT_FAILS(Group::Create(*context_, {Name(7)}), kNotFound, "unknown device");
  EXPECT_OK(OnEach(2, [](int) { return AllReduce(Constant(1), {.group_size = 2}); })[0]);
  EXPECT_FAILS(AllReduce(On(2, 1), {.group_size = 2}), kInvalidArgument,
               "has its 2 members already");
}

TEST_P(Collectives, EightThreadsIssueInterleavedGroups) {
  if (GetParam() == Hardware::kEmulated)
    context_ = std::make_unique<Context>(Emulated(1, GiB(1), 30));
  SplitEvenly(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int rank = 0; rank < 8; ++rank) {
    threads.emplace_back([this, rank] {
      for (int round = 0; round < 60; ++round) {
        const Tensor pair =
            AllReduce(On(rank, round), {.group_size = 2, .group_key = 1 + rank / 2});
        const Tensor all = AllReduce(pair, {.group_size = 8, .instance_key = round % 3});
        const Tensor half =
            AllGather(Reshape(all, {1}), {.group_size = 4, .group_key = 10 + rank % 2});
        if (round % 7 == rank) {
          EXPECT_EQ(Values(half), Doubles(4, 16 * round));
        }
      }
      EXPECT_OK(context_->Sync(Name(rank)));
    });
  }
}

TEST(CollectiveKeys, AreReusedWithoutGrowthInMemory) {
  if (kSanitized) GTEST_SKIP() << "A sanitizer has its own malloc.";
  Context context(Emulated(0));
  ASSERT_OK(context.EnsureVirtualCpus(2));
  const Tensor a = Constant(context, 1);
  const Tensor b = a.To("CPU:1");
  size_t settled = 0;
  for (int i = 0; i < 30000; ++i) {
    if (i == 100) settled = mallinfo2().uordblks;
    const Group group = Group::Create(context, {"CPU:0", "CPU:1"}).value();
    const Tensor first = AllReduce(group.AllReduce(a), {.group_size = 2, .instance_key = i});
    ASSERT_OK(AllReduce(group.AllReduce(b), {.group_size = 2, .instance_key = i}));
  }
  EXPECT_LT(mallinfo2().uordblks, settled + KiB(64));
}

}  // namespace
}  // namespace tessera
