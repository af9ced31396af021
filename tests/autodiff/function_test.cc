#include <thread>

#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

class Functions : public HardwareTest {
 protected:
  void SetUp() override {
    HardwareTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    SplitEvenly(2);
    scope_.emplace(*context_, Name(0));
  }
  int64_t Bytes() { return context_->GetMemoryInfo(Name(0))->current_bytes; }

  std::optional<DeviceScope> scope_;
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Functions);

TEST_P(Functions, TraceOncePerSignatureInABoundedCache) {
  const Function scale([](const Tensor& x, int factor, const std::string&) { return x * factor; },
                       5);
  const Tensor first = scale(Constant(1.f), 2, "");
  EXPECT_EQ(Values(scale(Constant(5.f), 2, "")), Doubles{10});
  EXPECT_EQ(Values(first), Doubles{2});
  EXPECT_EQ(scale.trace_count(), 1);
  EXPECT_EQ(Values(scale(Constant(1.f), 3, "")), Doubles{3});
  EXPECT_OK(scale(Constant(1.f), 2, "other"));
  EXPECT_OK(scale(Constant(1), 2, ""));
  EXPECT_OK(scale(Constant({1.f}), 2, ""));
  const Tensor x = Constant(1.f);
  {
    const DeviceScope elsewhere(*context_, Name(1));
    EXPECT_EQ(scale(x, 2, "").device(), "/device:" + Name(1));
  }
  EXPECT_EQ(scale.trace_count(), 6);
  EXPECT_OK(scale(x, 2, ""));  // Evicted by now.
  EXPECT_EQ(scale.trace_count(), 7);
}

TEST_P(Functions, AReplayDoesNotDispatchAndWhatItKeepsCounts) {
  if (on_plugin()) GTEST_SKIP() << "The devices of a plug-in have no memory limit.";
  const Function chain([](const std::vector<Tensor>& xs) {
    Tensor y = xs[0];
    for (int i = 0; i < 20; ++i) y = Reshape(y, {-1}) + xs[1];
    return std::tuple(y, xs[1], 7);
  });
  const std::vector<Tensor> xs = {Fill({1 << 18}, 0), Constant(1.f)};
  const int64_t before = Bytes();
  ASSERT_OK(std::get<0>(chain(xs)));
  // On the CPU, a Function keeps nothing between calls. On a card, these ops become one kernel.
  EXPECT_GE(Bytes(), before + (on_cpu() || on_card() ? 0 : MiB(1)));
  EXPECT_LE(Bytes(), before + (on_cpu() ? 0 : MiB(2)));
  int placed = 0;
  context_->SetLogSink([&](std::string_view) { ++placed; });
  context_->SetLogPlacement(true);
  const auto [y, passed, number] = chain(xs);
  context_->SetLogPlacement(false);
  EXPECT_EQ(placed, 0);
  EXPECT_EQ(Values(y).back() + Values(passed)[0] + number, 28);
  chain.Clear();
  EXPECT_EQ(Bytes(), before + MiB(1));
  const Function too_large([](const Tensor& x) { return Sum(BroadcastTo(x, {1 << 25})); });
  EXPECT_FAILS(too_large(xs[1]), kResourceExhausted, "BroadcastTo asked for 128 MiB");
}

TEST_P(Functions, UpdateVariablesInProgramOrderBesideEagerUse) {
  const Variable a(Constant({1.f, 2.f}));
  const Variable b(Constant({10.f, 20.f}));
  const Function swap_and_add([&](const Tensor& x) {
    const Tensor old = a.Read();
    EXPECT_OK(a.Assign(b));
    EXPECT_OK(b.Assign(old));
    EXPECT_OK(b.AssignAdd(x));
    return std::pair(old, a + b);
  });
  const Function total([&] { return Sum(a) + Sum(b); });
  const Tensor snapshot = a.Read();
  const auto [old, sum] = swap_and_add(Constant(1.f));
  EXPECT_EQ(Values(total()), Doubles{35});
  const Tensor between = b.Read();
  ASSERT_OK(a.AssignAdd(100));
  EXPECT_EQ(Values(swap_and_add(Constant(2.f)).first), (Doubles{110, 120}));
  EXPECT_EQ(Values(total()), Doubles{239});
  swap_and_add.Clear();
  total.Clear();
  EXPECT_EQ(Values(Concat({snapshot, old, sum, between, a, b}, 0)),
            (Doubles{1, 2, 1, 2, 12, 23, 2, 3, 2, 3, 112, 122}));
}

TEST_P(Functions, DrawFreshRandomNumbers) {
  const Generator traced(9);
  const Generator eager(9);
  const Function draw([&] { return traced.Normal({8}) + traced.Uniform({8}); });
  for (int i = 0; i < 3; ++i) {
    // The order in which C++ evaluates the operands is the same in both.
    EXPECT_EQ(Values(draw()), Values(eager.Normal({8}) + eager.Uniform({8})));
  }
  EXPECT_NE(Values(draw()), Values(draw()));
}

TEST_P(Functions, ATracedTrainingStepMatchesAnEagerOne) {
  const Generator random(1);
  const Tensor x = random.Normal({64, 300});
  const Tensor labels = FloorMod(Range(0, 64), 10);
  const Tensor initial = random.Normal({300, 10});
  const auto step = [&](const Variable& w) {
    GradientTape tape;
    const Tensor loss =
        Mean(SparseSoftmaxCrossEntropy(MatMul(x, Gather(w, Range(0, 300))), labels));
    EXPECT_OK(w.AssignSub(tape.Gradient(loss, w) * 0.5));
    return loss;
  };
  const Function traced(step);
  const Variable eager_w(initial);
  const Variable traced_w(initial);
  const double first = Values(step(eager_w))[0];
  ASSERT_OK(traced(traced_w));
  // On a card, generated kernels take their sums in another order.
  const auto near = testing::DoubleNear(on_card() ? 2e-5 : 0);
  for (int i = 0; i < 20; ++i) {
    EXPECT_THAT(Values(traced(traced_w)), testing::Pointwise(near, Values(step(eager_w))));
  }
  EXPECT_THAT(Values(traced_w), testing::Pointwise(near, Values(eager_w)));
  EXPECT_LT(Values(traced(traced_w))[0], first / 2);
  EXPECT_EQ(traced.trace_count(), 1);
}

TEST_P(Functions, SpanDevicesNestAndAreDifferentiated) {
  const Variable w(On(1, 3.f));
  const Function inner([](const Tensor& x) { return Square(x); });
  const Function outer([&](const Tensor& x) {
    const DeviceScope there(*context_, Name(1));
    return inner(x) * w;
  });
  const Tensor x = Constant(2.f);
  EXPECT_EQ(Values(outer(x)), Doubles{12});
  GradientTape tape;
  tape.Watch(x);
  const std::vector<Tensor> gradients = tape.Gradient(outer(inner(x)), {x, w});
  EXPECT_EQ(Values(gradients[0]), Doubles{96});
  EXPECT_EQ(Values(gradients[1]), Doubles{16});
  EXPECT_EQ(outer.trace_count(), 1);
}

TEST_P(Functions, HoldBothMembersOfAnAllReduce) {
  const Function both([&](const Tensor& a, const Tensor& b, MergeOp merge, int second_size) {
    AllReduceOptions options = {
        .group_size = 2, .group_key = 10, .instance_key = 20, .merge_op = merge};
    const Tensor first = AllReduce(a, options);
    const DeviceScope there(*context_, Name(1));
    options.group_size = second_size;
    return std::array{first, AllReduce(b, options)};
  });
  const Tensor a = On(0, {1.f, 20.f, 3.f, 40.f, 5.f});
  const Tensor b = On(1, {10.f, 2.f, 30.f, 4.f, 50.f});
  for (int i = 0; i < 2; ++i) {
    for (const Tensor& t : both(a, b, MergeOp::kMax, 2))
      EXPECT_EQ(Values(t), (Doubles{10, 20, 30, 40, 50}));
    for (const Tensor& t : both(a, b, MergeOp::kMin, 2))
      EXPECT_EQ(Values(t), (Doubles{1, 2, 3, 4, 5}));
  }
  for (const Tensor& t : both(a, b, MergeOp::kAdd, 3))
    EXPECT_FAILS(t, kInternal, "but that group has size");
}

TEST_P(Functions, ResultsAndUpdatesThatWaitForPeersFailTogether) {
  const Variable total(Constant(0.F));
  const Function step([&](const Tensor& x) {
    total.AssignAdd(AllReduce(x, {.group_size = 2, .group_key = 1}) * 2).IgnoreError();
    return AllReduce(x, {.group_size = 2, .group_key = 2});
  });
  // The peer spoils neither collective, then the update's, and then the result's.
  for (const int spoilt : {0, 1, 2}) {
    const Tensor result = step(Constant(1.F));
    const DeviceScope there(*context_, Name(1));
    for (const int key : {1, 2}) {
      const Tensor x = key == spoilt ? Constant({2.F, 2.F}) : Constant(2.F);
      EXPECT_EQ(AllReduce(x, {.group_size = 2, .group_key = key}).Wait().ok(), key != spoilt);
    }
    if (spoilt == 0) {
      EXPECT_EQ(Values(result), Doubles{3});
    } else {
      EXPECT_FAILS(result, kInvalidArgument, "disagree");
    }
    EXPECT_EQ(Values(total.Read()), Doubles{6});
    context_->Sync().IgnoreError();
  }
}

TEST_P(Functions, TakePendingArguments) {
  const Function twice([](const Tensor& x) { return x * 2; });
  const Tensor waiting = twice(AllReduce(Constant(1.f), {.group_size = 2}));
  const DeviceScope there(*context_, Name(1));
  EXPECT_OK(AllReduce(Constant(2.f), {.group_size = 2}));
  EXPECT_EQ(Values(waiting), Doubles{6});
}

TEST_P(Functions, MistakesAreClearErrors) {
  Tensor leaked;
  const Function peeks([](const Tensor& x) { return x * x.Item<float>().value_or(0); });
  const Function leaks([&](const Tensor& x) { leaked = x + 1; });
  const Function product([](const Tensor& x) { return MatMul(x, x); });
  EXPECT_FAILS(peeks(Constant(1.f)), kFailedPrecondition, "while tracing");
  leaks(Constant(1.f));
  EXPECT_FAILS(leaked + 1, kFailedPrecondition, "traced");
  EXPECT_FAILS(product(Constant(1.f)), kInvalidArgument, "MatMul(float32[], float32[])");
  EXPECT_FAILS(product(Sqrt(Constant(1))), kInvalidArgument, "Sqrt");
}

TEST_P(Functions, ABadIndexInAReplayIsReportedAndTheNextCallWorks) {
  const Tensor table = Constant({5.f, 6.f});
  const Function pick([&](const Tensor& i) { return Gather(table, i); });
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(Values(pick(Constant(1))), Doubles{6});
    EXPECT_FAILS(pick(Constant(2 + i)), kInvalidArgument, "index " + std::to_string(2 + i));
    context_->Sync().IgnoreError();
  }
}

TEST_P(Functions, ServeSeveralThreads) {
  const Variable calls(Constant(0));
  const Function count([&](const Tensor& x) {
    EXPECT_OK(calls.AssignAdd(1));
    return x + 1;
  });
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&, t] {
        for (int i = 0; i < 50; ++i) EXPECT_EQ(Values(count(On(0, t))), Doubles{t + 1.0});
      });
    }
  }
  EXPECT_EQ(Values(calls), Doubles{200});
  EXPECT_EQ(count.trace_count(), 1);
}

}  // namespace
}  // namespace tessera
