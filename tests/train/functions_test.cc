// An app's own Functions follow what the trainer does to a model.
#include "tessera/tests/train/toy.h"

namespace tessera {
namespace {

class ModelFunctions : public TrainTest {};
TESSERA_ON_ALL_DEVICES(ModelFunctions);

TEST_P(ModelFunctions, ServeTheWeightsThatFitLeft) {
  const Toy model;
  ASSERT_OK(Fit(model, On(2), 6));
  const Tensor x = ToyRows(*context_, 3).x;
  const Function predict([&](const Tensor& rows) { return model.net(rows); });
  const Doubles before = Values(predict(x));
  // These keep the old variables alive, so only the parameters can tell that they are old.
  std::vector<Variable> old;
  for (const auto& [name, parameter] : model.parameters()) old.push_back(parameter.variable());
  ASSERT_OK(Fit(model, On(2), 6));
  EXPECT_EQ(Values(predict(x)), Values(model.net(x)));
  EXPECT_NE(Values(predict(x)), before);
}

TEST_P(ModelFunctions, FollowTheReplicaItsModeAndItsPrecision) {
  const Toy model;
  const Function drop([](const Tensor& x) { return Autocast(Dropout(0.5)(x)); });
  for (const char* precision : {"32", "bf16"}) {
    StrategyOptions options = On(2).strategy;
    options.precision = precision;
    const auto strategy = Strategy::Create(*context_, options).value();
    ASSERT_OK(strategy->SetUp(model));
    for (const bool training : {true, false, true}) {
      const auto step = [&](const Replica& replica) {
        const Tensor kept = drop(Fill({64}, 1));
        EXPECT_EQ(kept.dtype(), replica.precision.mixed.value_or(DType::kFloat32));
        EXPECT_EQ(Values(Min(kept)), Doubles{training ? 0.0 : 1.0});
        return absl::OkStatus();
      };
      ASSERT_OK(strategy->Run(step, training));
    }
  }
  EXPECT_EQ(drop.trace_count(), 8);
}

TEST_P(ModelFunctions, StepAnOptimizerThatWasMadeFirstAndFollowItsRate) {
  const DeviceScope on(*context_, Name(0));
  const Parameter weight({}, [](auto&&...) { return Constant(0.f); });
  const Optimizer optimizer = Sgd({{"weight", weight}}, {.learning_rate = 8});
  ASSERT_OK(weight.Initialize(Generator(0)));
  const Function step([&](const Tensor& gradient) {
    EXPECT_OK(optimizer.Step({gradient}));
    return optimizer.SetLearningRate(optimizer.learning_rate() / 2);
  });
  for (int i = 0; i < 3; ++i) EXPECT_OK(step(Constant(1.f)));
  EXPECT_EQ(Values(weight), Doubles{-14});
  EXPECT_EQ(optimizer.learning_rate(), 1);
}

TEST_P(ModelFunctions, AStepWithABadLabelChangesNeitherWeightsNorState) {
  const DeviceScope on(*context_, Name(0));
  const Tensor x = Generator(1).Normal({2, 4});
  std::vector<Doubles> outcomes;
  for (const bool traced : {false, true}) {
    for (const bool with_mistakes : {false, true}) {
      const Parameter weight(Generator(2).Normal({4, 3}));
      const Optimizer optimizer = Adam({{"weight", weight}}, {.learning_rate = 0.1});
      const auto body = [&](const Tensor& labels) {
        GradientTape tape;
        Tensor loss = CrossEntropyLoss(MatMul(x, weight), labels);
        optimizer.Step({tape.Gradient(loss, weight.variable())}).IgnoreError();
        return loss;
      };
      const Function function(body);
      const auto step = [&](int label) {
        return traced ? function(Constant({0, label})) : body(Constant({0, label}));
      };
      for (int i = 0; i < 4; ++i) {
        EXPECT_OK(step(1));
        if (with_mistakes) {
          EXPECT_FAILS(step(5), kInvalidArgument, "label 5");
        }
      }
      outcomes.push_back(Values(weight));
    }
  }
  EXPECT_EQ(outcomes[1], outcomes[0]);
  EXPECT_EQ(outcomes[3], outcomes[2]);
  // On a card, generated kernels take their sums in another order.
  EXPECT_THAT(outcomes[2],
              testing::Pointwise(testing::DoubleNear(on_card() ? 1e-5 : 0), outcomes[0]));
}

}  // namespace
}  // namespace tessera
