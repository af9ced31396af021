// Batches, loaders, layers and optimizers, each without a Trainer.
#include <cmath>
#include <list>
#include <set>

#include "tessera/tests/train/toy.h"

namespace tessera {
namespace {

struct Custom {
  Custom To(std::string_view device) const { return {tensor, std::string(device)}; }
  Tensor tensor;
  std::string told;
};

struct InPlace {
  void To(const std::string& device) { told = device; }
  std::string told;
};

struct Nested {
  int number;
  std::optional<Tensor> present;
  std::optional<Tensor> absent;
  std::map<std::string, std::vector<std::pair<Tensor, std::string>>> map;
  std::tuple<std::array<Tensor, 2>, Rows, std::variant<int, Tensor>> tuple;
  std::list<Custom> customs;
  InPlace in_place;
  std::vector<bool> bits;
  const char* pointer;
};

using Parts = TrainTest;
TESSERA_ON_ALL_DEVICES(Parts);

TEST_P(Parts, ToDeviceReachesEveryTensorAndNothingElse) {
  ASSERT_OK(context_->EnsureVirtualCpus(2));
  const DeviceScope on(*context_, "CPU:0");
  const Tensor t = Range(0, 1 << 20);
  const Nested before = {
      7, t, {}, {{"key", {{t, "text"}}}}, {{t, t}, Rows{t, {}}, t}, {{t, ""}}, {}, {true}, "kept"};
  const Nested after = ToDevice(before, Name(1));
  const auto& [array, rows, variant] = after.tuple;
  for (const Tensor& moved :
       {*after.present, after.map.at("key")[0].first, array[1], rows.x, std::get<1>(variant)}) {
    EXPECT_EQ(moved.device(), "/device:" + Name(1));
    EXPECT_EQ(moved.ToVector<int32_t>().value().back(), (1 << 20) - 1);
  }
  EXPECT_EQ(std::tuple(after.number, after.absent.has_value(), after.map.at("key")[0].second,
                       rows.y.is_null(), after.pointer),
            std::tuple(7, false, "text", true, before.pointer));
  EXPECT_EQ(after.customs.front().told, Name(1));
  EXPECT_EQ(after.in_place.told, Name(1));
  EXPECT_EQ(after.customs.front().tensor.device(), t.device());
  EXPECT_EQ(before.present->device(), t.device());
}

// PyTorch's documented formulas, on one element.
double Reference(int kind, double value, const Doubles& gradients) {
  double mean = 0;
  double square = 0;
  for (size_t i = 0; i < gradients.size(); ++i) {
    const double rate = i < 2 ? 0.1 : 0.05;
    const double gradient = gradients[i] + (kind == 3 ? 0 : 0.2 * value);
    if (kind == 3) value *= 1 - rate * 0.2;
    mean = kind < 2 ? (kind == 1 ? 0.5 : 0) * mean + gradient : 0.9 * mean + 0.1 * gradient;
    square = 0.999 * square + 0.001 * gradient * gradient;
    const auto step = static_cast<double>(i + 1);
    value -= rate * (kind < 2 ? mean
                              : mean / (1 - std::pow(0.9, step)) /
                                    (std::sqrt(square / (1 - std::pow(0.999, step))) + 1e-8));
  }
  return value;
}

TEST_P(Parts, OptimizersFollowTheFormulasEagerlyAndTraced) {
  const DeviceScope on(*context_, Name(0));
  for (int kind = 0; kind < 8; ++kind) {
    // More than one kernel's worth, of two dtypes, some empty and some of many blocks.
    Parameters parameters;
    for (int i = 0; i < 40; ++i) {
      parameters.push_back(
          {std::to_string(i), Parameter(Fill({i % 7 * 333}, 1 + i / 64.0,
                                             i % 9 == 0 ? DType::kFloat64 : DType::kFloat32))});
    }
    const AdamOptions adam = {.learning_rate = 0.1, .weight_decay = 0.2};
    const Optimizer optimizer = kind % 4 < 2 ? Sgd(parameters, {0.1, kind % 4 * 0.5, 0.2})
                                             : (kind % 4 == 2 ? Adam : AdamW)(parameters, adam);
    const auto step = [&](const Tensor& gradient, const Tensor& condition) {
      std::vector<Tensor> gradients;
      for (const auto& [name, p] : parameters)
        gradients.push_back(BroadcastTo(Cast(gradient, p.variable().dtype()), p.shape()));
      EXPECT_OK(optimizer.Step(gradients, condition));
    };
    const Function traced(step);
    const Doubles gradients = {0.5, -2, 0.25};
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (i == 2) {
        ASSERT_OK(optimizer.SetLearningRate(0.05));
      }
      for (const bool applies : {true, false}) {
        kind < 4 ? step(Constant(gradients[i]), Constant(applies))
                 : traced(Constant(gradients[i]), Constant(applies));
      }
    }
    for (int i = 0; i < 40; ++i) {
      const Doubles want(parameters[i].parameter.shape()[0],
                         Reference(kind % 4, 1 + i / 64.0, gradients));
      EXPECT_TRUE(IsNear(Values(parameters[i].parameter), want, 2e-6)) << kind << " " << i;
    }
    EXPECT_FAILS(optimizer.Step(std::vector(40, Constant(1.F))), kInvalidArgument,
                 "order of the parameters");
  }
}

TEST_P(Parts, LossesAndTheirGradientsMatchTheDefinitions) {
  const DeviceScope on(*context_, Name(0));
  const Tensor x = Constant({0.0, -50.0, 2.0, 0.5}, {2, 2});
  const Tensor y = Constant({1.0, 0.0, 0.25, 1.0}, {2, 2});
  using Loss = Tensor (*)(const Tensor&, const Tensor&);
  const std::pair<Loss, Loss> losses[] = {
      {MseLoss, [](const Tensor& a, const Tensor& b) { return Mean(Square(a - b)); }},
      {L1Loss, [](const Tensor& a, const Tensor& b) { return Mean(Maximum(a - b, b - a)); }},
      {BinaryCrossEntropyLoss,
       [](const Tensor& a, const Tensor& b) { return Mean(Log(Exp(a) + 1) - a * b); }}};
  const auto derivatives = [&](Loss loss) {
    GradientTape outer;
    outer.Watch(x);
    GradientTape inner;
    inner.Watch(x);
    inner.Watch(y);
    const Tensor value = Square(loss(x, y));
    const std::vector<Tensor> first = inner.Gradient(value, {x, y});
    return Values(
        Stack({BroadcastTo(value, {2, 2}), first[0], first[1], outer.Gradient(first[0], x)}));
  };
  for (const auto& [loss, definition] : losses)
    EXPECT_TRUE(IsNear(derivatives(loss), derivatives(definition), 1e-9));
  EXPECT_EQ(Values(Accuracy(x, Constant({0, 1}))), Doubles{0.5});
  EXPECT_TRUE(IsNear(Values(CrossEntropyLoss(x, Constant({0, 1}))),
                     {std::log(1 + std::exp(1.5)) / 2}, 1e-9));
  EXPECT_FAILS(MseLoss(x, Constant({1.0, 2.0})), kInvalidArgument, "[2,2]", "[2]");
}

TEST_P(Parts, LinearNeedsValuesAndTakesAnyRank) {
  const Linear layer(3, 2);
  const DeviceScope on(*context_, Name(0));
  EXPECT_FAILS(layer(Fill({1, 3}, 1)), kFailedPrecondition, "Initialize");
  ASSERT_OK(layer.Initialize(*context_));
  ASSERT_OK(layer.MoveTo(*context_, Name(0)));
  EXPECT_FAILS(layer.parameters()[0].parameter.Assign(Fill({2, 3}, 1, DType::kInt32)),
               kInvalidArgument, "int32");
  ASSERT_OK(
      layer.parameters()[0].parameter.Assign(Constant({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}, {2, 3})));
  ASSERT_OK(layer.parameters()[1].parameter.Assign(Constant({0.5F, -1.F})));
  EXPECT_EQ(Values(layer(Fill({3}, 1))), (Doubles{6.5, 14}));
  EXPECT_EQ(layer(Fill({4, 5, 3}, 1)).shape(), (Shape{4, 5, 2}));
}

TEST(Loader, ShardsAreTheBatchesOfOneLargerReader) {
  const auto batches = [](const LoaderOptions& options, const PassOptions& pass) {
    using Numbers = std::vector<int64_t>;
    std::vector<Numbers> all;
    auto reader = Loader<Numbers>(
                      18, [](auto rows) { return Numbers(rows.begin(), rows.end()); }, options)
                      .Open(pass);
    while (const auto batch = reader.Next()) all.push_back(*batch);
    return all;
  };
  const auto whole =
      batches({.batch_size = 4, .shuffle = true, .prefetch = 0}, {.seed = 3, .epoch = 1});
  auto first = batches({.batch_size = 2, .shuffle = true}, {0, 2, 3, 1});
  const auto second = batches({.batch_size = 2, .shuffle = true}, {1, 2, 3, 1});
  ASSERT_EQ(std::pair(first.size(), second.size()), std::pair(size_t{5}, size_t{4}));
  std::set<int64_t> seen;
  for (size_t i = 0; i < first.size(); ++i) {
    if (i < second.size()) first[i].insert(first[i].end(), second[i].begin(), second[i].end());
    seen.insert(first[i].begin(), first[i].end());
  }
  EXPECT_EQ(first, whole);
  EXPECT_EQ(seen.size(), 18);
  EXPECT_NE(batches({.batch_size = 4, .shuffle = true}, {.seed = 3, .epoch = 2}), whole);
  EXPECT_EQ(batches({.batch_size = 2, .drop_last = true}, {0, 2}).size(), 4);
}

TEST(Loader, RefusesColumnsOfDifferentLengths) {
  Context context(Emulated(0));
  EXPECT_FAILS(Loader(Rows{Constant(context, {1, 2}), Constant(context, {1})}, {}).status(),
               kInvalidArgument, "first axis");
}

}  // namespace
}  // namespace tessera
