// Inputs on which a result or a gradient fits its dtype, but a careless step on the way would not.
#include <cmath>
#include <numeric>

#include "tessera/nn.h"
#include "tessera/tests/support/device_test.h"
#include "tessera/train.h"

namespace tessera {
namespace {

using Extremes = DeviceTest;
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Extremes);

constexpr DType kHalf = DType::kFloat16;
constexpr DType kFloat = DType::kFloat32;
constexpr DType kDouble = DType::kFloat64;
constexpr double kInfinity = INFINITY;

Tensor Of(DType dtype, const Doubles& values) { return Cast(Constant(values), dtype); }

Tensor GradientOf(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  GradientTape tape;
  tape.Watch(x);
  const Tensor y = function(x);
  return tape.Gradient(y, x);
}

// Unlike IsNear, this allows a small value no more than its own share of error.
testing::AssertionResult IsClose(const Tensor& tensor, const Doubles& want, double share = 1e-4) {
  const Doubles got = Values(tensor);
  if (got.size() != want.size()) return testing::AssertionFailure() << "it is " << tensor;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i]) continue;
    if (std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= share * std::abs(want[i])) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << want[i];
  }
  return testing::AssertionSuccess();
}

TEST_P(Extremes, SumsAndMeansSurviveAnOverflowOnTheWay) {
  for (const DType dtype : {kFloat, DType::kBFloat16}) {
    for (const int64_t length : {3, 100, 70001}) {
      const Tensor large = Fill({length, 5}, 0x1p127, dtype);
      EXPECT_TRUE(IsClose(Mean(large), {0x1p127})) << length;
      EXPECT_TRUE(IsClose(Mean(large, {0}), Doubles(5, 0x1p127))) << length;
      EXPECT_TRUE(IsClose(Mean(Transpose(large), {1}), Doubles(5, 0x1p127))) << length;
      const Tensor cancelling = Concat({large, -large, Fill({1, 5}, 0x1p124, dtype)}, 0);
      EXPECT_TRUE(IsClose(Sum(cancelling), {5 * 0x1p124})) << length;
      EXPECT_TRUE(IsClose(Sum(cancelling, {0}), Doubles(5, 0x1p124))) << length;
      EXPECT_TRUE(IsClose(Sum(large), {kInfinity})) << length;
    }
  }
  EXPECT_TRUE(IsClose(Sum(Of(kFloat, {-3e38, -3e38, kInfinity})), {kInfinity}));
  EXPECT_TRUE(IsClose(Mean(Fill({70000}, 60000, kHalf)), {60000}));
}

TEST_P(Extremes, ProductsDoNotDependOnTheirOrder) {
  for (const auto& [dtype, large] : {std::pair{kFloat, 0x1p100}, {kDouble, 0x1p900}}) {
    for (const int64_t length : {2, 40000}) {
      const Tensor x = Concat(
          {Fill({length}, large, dtype), Fill({length}, 1 / large, dtype), Of(dtype, {-3})}, 0);
      EXPECT_TRUE(IsClose(Prod(x), {-3})) << length;
      EXPECT_TRUE(IsClose(Prod(Stack({x, x}, 1), {0}), {-3, -3})) << length;
    }
    EXPECT_TRUE(IsClose(Prod(Of(dtype, {large, large, 0})), {0}));
    EXPECT_TRUE(IsClose(Prod(Of(dtype, {large, -large})), {-kInfinity}));
  }
}

TEST_P(Extremes, EachFactorGetsTheProductOfTheOthers) {
  const auto of_product = [](DType dtype, const Doubles& values) {
    return GradientOf(Of(dtype, values), [](const Tensor& x) { return Prod(x); });
  };
  EXPECT_TRUE(IsClose(of_product(kHalf, {1e-4, 1e-4}), {1e-4, 1e-4}, 1e-2));
  EXPECT_TRUE(IsClose(of_product(kHalf, {300, 300}), {300, 300}));
  EXPECT_TRUE(IsClose(of_product(kFloat, {1e-30, 1e-30, 1e30}), {1, 1, 0}));
  EXPECT_TRUE(IsClose(of_product(kDouble, {1e-200, -1e-200}), {-1e-200, 1e-200}));
  EXPECT_TRUE(IsClose(of_product(kDouble, {1e200, 1e200}), {1e200, 1e200}));
  EXPECT_TRUE(IsClose(of_product(kDouble, {1e200, 1e200, 0}), {0, 0, kInfinity}));
  EXPECT_TRUE(IsClose(of_product(kFloat, {-kInfinity, 2, 3}), {6, -kInfinity, -kInfinity}));
}

TEST_P(Extremes, MoreTiesThanAHalfCanCountShareTheGradient) {
  const Tensor ties = Fill({70000}, 0, kHalf);
  const Doubles want(70000, 1024. / 70000);
  EXPECT_TRUE(IsClose(GradientOf(ties, [](const Tensor& x) { return Max(x) * 1024; }), want, 1e-3));
  EXPECT_TRUE(IsClose(GradientOf(ties, [](const Tensor& x) { return Min(x) * 1024; }), want, 1e-3));
}

TEST_P(Extremes, AScatterOfHalvesAccumulatesInFloat32) {
  const Tensor indices = Fill({4096, 1}, 0, DType::kInt64);
  for (const DType dtype : {kHalf, DType::kBFloat16}) {
    const Tensor ones = Fill({4096}, 1, dtype);
    EXPECT_EQ(Values(ScatterNd(indices, ones, {1})), Doubles{4096});
    const auto largest = [&](const Tensor& updates) {
      return TensorScatter(Fill({1}, 0, dtype), indices, updates, ScatterMode::kMax);
    };
    EXPECT_EQ(Values(GradientOf(ones, largest)), Doubles(4096, 1. / 4096));
  }
}

TEST_P(Extremes, LayerNormIsTheSameAtEveryScaleAndOffset) {
  const auto normalize = [](const Tensor& x, double epsilon) {
    const Shape row = {x.shape()[-1]};
    return LayerNorm(x, Fill(row, 1, x.dtype()), Fill(row, 0, x.dtype()), epsilon);
  };
  const auto slope = [&](const Tensor& x, double epsilon) {
    return GradientOf(x, [&](const Tensor& t) {
      return Sum(normalize(t, epsilon) * Of(t.dtype(), {1, 0, 0, 2}));
    });
  };
  const Tensor plain = Of(kDouble, {-3, 0, 1, 3});
  const Doubles want = Values(normalize(plain, 0));
  const std::tuple<DType, double, double> cases[] = {
      {kFloat, 0x1p70, 0}, {kFloat, 0x1p126, 0},   {kFloat, 0x1p-100, 0}, {kFloat, 8, 0x1p26},
      {kHalf, 0x1p14, 0},  {kDouble, 0x1p1000, 0}, {kDouble, 0x1p-800, 0}};
  for (const auto& [dtype, scale, offset] : cases) {
    const Tensor x = Cast(plain * scale + offset, dtype);
    const double tolerance = dtype == kHalf ? 2e-3 : 1e-5;
    EXPECT_TRUE(IsNear(Values(normalize(x, 0)), want, tolerance)) << scale;
    // This gradient is a subnormal float32, which a plug-in may flush to zero.
    if (on_plugin() && scale == 0x1p126) continue;
    EXPECT_TRUE(
        IsNear(Values(Cast(slope(x, 0), kDouble) * scale), Values(slope(plain, 0)), tolerance))
        << scale;
  }
  for (const double constant : {0.1, 1e10, 3e38}) {
    EXPECT_EQ(Values(normalize(Fill({777}, constant), 1e-5)), Doubles(777, 0)) << constant;
    EXPECT_EQ(Values(normalize(Fill({2}, constant), 1e-35)), Doubles(2, 0)) << constant;
    EXPECT_TRUE(IsClose(slope(Fill({4}, constant), 0.25), {0.5, -1.5, -1.5, 2.5})) << constant;
  }
}

TEST_P(Extremes, ConfidentLogitsKeepTheirSmallLosses) {
  const double rest = std::exp(-20) + std::exp(-30);
  const Tensor logits = Constant({20.f, 0.f, -10.f}, {1, 3});
  const auto loss = [](const Tensor& x) { return CrossEntropyLoss(x, Constant({0})); };
  EXPECT_TRUE(IsClose(LogSoftmax(logits), {-rest, -20, -30}));
  EXPECT_TRUE(IsClose(loss(logits), {rest}));
  EXPECT_TRUE(IsClose(GradientOf(logits, loss), {-rest, std::exp(-20), std::exp(-30)}));
  EXPECT_TRUE(IsClose(loss(Constant({0.f, -INFINITY}, {1, 2})), {0}));
  EXPECT_TRUE(IsClose(
      CrossEntropyLoss(Constant({0.f, 3e38f, 0.f, 3e38f}, {2, 2}), Constant({0, 0})), {3e38}));
}

TEST_P(Extremes, BinaryCrossEntropyHasItsLimits) {
  const double small = std::exp(-12);
  // A logit, its target, the loss and its gradient.
  const std::array<double, 4> cases[] = {{-kInfinity, 0, 0, 0},
                                         {kInfinity, 1, 0, 0},
                                         {kInfinity, 0, kInfinity, 1},
                                         {12, 1, std::log1p(small), -small / (1 + small)},
                                         {-60, 0, std::exp(-60), std::exp(-60)},
                                         {3e38, 0.5, 1.5e38, 0.5},
                                         {0, 1, std::log(2), -0.5}};
  for (const auto& [logit, target, want, slope] : cases) {
    const auto loss = [t = target](const Tensor& x) {
      return BinaryCrossEntropyLoss(x, Of(kFloat, {t}));
    };
    EXPECT_TRUE(IsClose(loss(Of(kFloat, {logit})), {want})) << logit;
    EXPECT_TRUE(IsClose(GradientOf(Of(kFloat, {logit}), loss), {slope})) << logit;
  }
}

TEST_P(Extremes, RowsWithTheLabelMinus100AreLeftOut) {
  const Tensor logits = Constant({1.f, 2.f, NAN, 4.f}, {2, 2});
  const Tensor labels = Constant({1, -100});
  const auto loss = [&](const Tensor& x) { return CrossEntropyLoss(x, labels); };
  EXPECT_TRUE(IsClose(loss(logits), {0.3132617}));
  EXPECT_TRUE(IsClose(GradientOf(logits, loss), {0.2689414, -0.2689414, 0, 0}));
  EXPECT_TRUE(IsClose(Accuracy(logits, labels), {1}));
  EXPECT_TRUE(IsClose(CrossEntropyLoss(logits, Constant({-100, -100})), {0}));
  EXPECT_FAILS(CrossEntropyLoss(logits, Constant({1, -1})), kInvalidArgument, "label -1");
  EXPECT_FAILS(SparseSoftmaxCrossEntropy(logits, labels), kInvalidArgument, "label -100");
}

TEST_P(Extremes, ElementwiseGradientsThatFitAreGiven) {
  const auto slope = [](DType dtype, double x,
                        const std::function<Tensor(const Tensor&)>& function) {
    return GradientOf(Of(dtype, {x}), function);
  };
  EXPECT_TRUE(IsClose(slope(kFloat, 20, Sigmoid), {std::exp(-20)}));
  EXPECT_TRUE(IsClose(slope(kFloat, -10, Tanh), {4 * std::exp(-20)}));
  EXPECT_TRUE(
      IsClose(slope(kHalf, 40000, [](const Tensor& x) { return Square(x) * 0.25; }), {20000}));
  EXPECT_TRUE(
      IsClose(slope(kHalf, 0x1p-9, [](const Tensor& x) { return 1 / x * 0x1p-8; }), {-1024}));
  EXPECT_TRUE(IsClose(slope(kHalf, 12, [](const Tensor& x) { return Exp(x) * 0.125; }),
                      {std::exp(12) / 8}, 1e-3));
}

TEST_P(Extremes, CastsDoWhatTheDocsSay) {
  EXPECT_EQ(Values(Cast(Constant({300.f, -1.f, NAN}), DType::kUInt8)), (Doubles{44, 255, 0}));
  EXPECT_EQ(Values(Cast(Constant({300.f, -1e9f, -1.9f}), DType::kInt8)), (Doubles{127, -128, -1}));
  EXPECT_EQ(Values(Cast(Constant({300, -129}), DType::kInt8)), (Doubles{44, 127}));
}

}  // namespace
}  // namespace tessera
