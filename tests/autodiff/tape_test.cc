#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

class Tapes : public DeviceTest {
 protected:
  static Tensor GradientOf(const Unary& f, const Tensor& x) {
    GradientTape tape;
    tape.Watch(x);
    const Tensor gradient = tape.Gradient(f(x), x);
    return gradient.is_null() ? ZerosLike(x) : gradient;
  }

  static void ExpectMatchesFiniteDifferences(const Unary& f, const Tensor& x) {
    // Unequal weights, so that errors cannot cancel.
    const Unary loss = [&](const Tensor& at) {
      const Tensor y = Reshape(f(at), {-1});
      return Sum(y * Range(1, y.shape()[0] + 1, 1, DType::kFloat64));
    };
    Doubles want;
    for (int i = 0; i < x.shape().num_elements(); ++i) {
      const Tensor step =
          Reshape(OneHot(Constant(i), x.shape().num_elements(), x.dtype()), {2, 3}) * 1e-6;
      want.push_back(Values(loss(x + step) - loss(x - step))[0] / 2e-6);
    }
    EXPECT_TRUE(IsNear(Values(GradientOf(loss, x)), want, 1e-5));
  }
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Tapes);

TEST_P(Tapes, FirstAndSecondDerivativesMatchFiniteDifferences) {
  const auto row = [](const Tensor& x) { return Sum(Square(x), {0}); };
  using X = const Tensor&;
  const Unary functions[] = {
      [](X x) { return -Abs(x - 1) + Square(x) + Relu(x - 1) * x; },
      [](X x) { return Sqrt(x) + Rsqrt(x) + Exp(x) + Log(x); },
      [](X x) { return Tanh(x) + Sigmoid(x) + Erf(x) + Gelu(x - 1); },
      [&](X x) { return (x + row(x)) * (x - row(x)) / row(x); },
      [&](X x) { return Pow(x, row(x)) + Pow(2, x) + FloorMod(row(x) * 3, x); },
      [&](X x) {
        return Maximum(x, row(x) / 2) * Minimum(row(x) / 2, x) + SquaredDifference(x, row(x));
      },
      [&](X x) { return Select(x > 1, row(x), x) * BiasAdd(x, row(x)) + AddN({x, Square(x), x}); },
      [](X x) { return Mean(x, {1}) * Prod(x, {1}) * Max(x, {1}) * Min(x); },
      [](X x) { return Prod(x - 0.3, {1}); },  // With a zero.
      [](X x) { return MatMul(MatMul(x, x, {.transpose_a = true}), x, {true, true}); },
      [](X x) { return MatMul(Stack({x, Exp(x)}), Transpose(x)); },
      [](X x) { return Softmax(x) * LogSoftmax(x); },
      [](X x) { return Square(SparseSoftmaxCrossEntropy(x, Constant({2, 0}))); },
      [&](X x) { return LayerNorm(x, row(x), Sqrt(row(x))); },
      [](X x) { return Square(Concat({Slice(x, {0, 1}, {2, 2}), Split(x, 3, 1)[1], x}, -1)); },
      [](X x) {
        return Square(Gather(x, Constant({2, 0, 2}), 1)) * Squeeze(ExpandDims(Identity(x), 0));
      },
      [&](X x) {
        return BroadcastTo(row(x), {2, 3}) * Execute("Fill", {Constant({2, 3}), Sum(x)})[0];
      },
      [&](X x) { return Square(x.To("CPU:0")).To(Name(0)); }};
  const Tensor x = Constant({0.3, 1.7, 0.9, 1.2, 0.5, 2.1}, {2, 3});
  for (const Unary& f : functions) {
    SCOPED_TRACE(&f - functions);
    ExpectMatchesFiniteDifferences(f, x);
    ExpectMatchesFiniteDifferences([&](X at) { return GradientOf(f, at); }, x);
  }
}

TEST_P(Tapes, StopGradientAndUnusedSourcesGiveNothing) {
  const Tensor x = Constant(3.f);
  const Tensor unused = Constant(1.f);
  GradientTape tape;
  tape.Watch(x);
  tape.Watch(unused);
  const Tensor y = Cast(x, DType::kFloat16) * Cast(StopGradient(x), DType::kFloat16);
  const std::vector<Tensor> gradients = tape.Gradient(y, {x, unused});
  EXPECT_EQ(Values(gradients[0]), Doubles{3});
  EXPECT_TRUE(gradients[1].is_null());
  EXPECT_FAILS(tape.Gradient(y, x), kFailedPrecondition, "kPersistent");
}

TEST_P(Tapes, APersistentTapeAnswersAgainAndPassesFailuresOn) {
  const Variable w(Constant({1.f, 2.f}));
  const Variable frozen(Constant(5.f), false);
  GradientTape tape(GradientTape::kPersistent);
  const Tensor square = w * w * frozen;
  EXPECT_EQ(Values(tape.Gradient(square, w)), (Doubles{10, 20}));
  EXPECT_EQ(Values(tape.Gradient(square * square, square)), (Doubles{10, 40}));
  EXPECT_TRUE(tape.Gradient(square, frozen).is_null());
  EXPECT_FAILS(tape.Gradient(square, w, Constant(1.f)), kInvalidArgument, "upstream");
  EXPECT_FAILS(tape.Gradient(MatMul(w, w), w), kInvalidArgument, "MatMul");
}

TEST_P(Tapes, AReadIsASnapshotAndAFailedUpdateChangesNothing) {
  const Variable v(Fill({1 << 18}, 1));
  ASSERT_OK(v.AssignAdd(2));
  EXPECT_EQ(context_->GetMemoryInfo(Name(0))->peak_bytes, MiB(1));  // In place.
  const Tensor snapshot = v.Read();
  ASSERT_OK(v.AssignSub(1));
  EXPECT_EQ(Values(snapshot)[0], 3);
  EXPECT_FAILS(v.Assign(Constant(1.f)), kInvalidArgument, "float32[262144]");
  EXPECT_FAILS(v.AssignAdd(Constant({1.f, 2.f})), kInvalidArgument, "broadcast");
  const Tensor never =
      AllReduce(snapshot, {.group_size = 2, .timeout = std::chrono::milliseconds(300)});
  ASSERT_OK(v.AssignAdd(never));
  EXPECT_FAILS(never, kDeadlineExceeded);
  context_->Sync().IgnoreError();
  EXPECT_EQ(Values(v)[0], 2);
}

class SplitTapes : public HardwareTest {};
TESSERA_ON_ALL_DEVICES(SplitTapes);

TEST_P(SplitTapes, GradientsFollowAProgramAcrossDevices) {
  const int count = on_cpu() ? 4 : 2;
  SplitEvenly(count);
  context_->SetDevicePolicy(DevicePolicy::kExplicit);
  std::vector<GradientTape::Source> weights;
  GradientTape tape;
  Tensor y = On(0, 1.f);
  for (int i = 0; i < count; ++i) {
    const Variable w(On(i, 2.f));
    weights.emplace_back(w);
    y = y.To(Name(i)) * w;
  }
  const std::vector<Tensor> gradients = tape.Gradient(y, weights);
  for (int i = 0; i < count; ++i) {
    EXPECT_EQ(gradients[i].device(), "/device:" + Name(i));
    EXPECT_EQ(Values(gradients[i]), Doubles{on_cpu() ? 8. : 2.});
  }
}

TEST(Tape, OfAMillionOpsDoesNotOverflowTheStack) {
  Context context(Emulated(0));
  const Tensor x = Constant(context, 1.0);
  GradientTape tape;
  tape.Watch(x);
  Tensor y = x;
  const int count = kSanitized ? 100000 : 1000000;
  for (int i = 0; i < count; ++i) y = y + x;
  EXPECT_EQ(Values(tape.Gradient(y, x)), Doubles{count + 1.0});
}

}  // namespace
}  // namespace tessera
