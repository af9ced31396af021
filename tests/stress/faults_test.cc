#include <deque>

#include "tessera/testing.h"
#include "tessera/tests/train/toy.h"

namespace tessera {
namespace {

enum class Mode { kEager, kTracing, kReplaying };

// A training loop, as an app without a Trainer writes it.
class Steps {
 public:
  Steps(Context& context, const StrategyOptions& options, Mode mode)
      : context_(context), strategy_(Strategy::Create(context, options).value()), mode_(mode) {
    EXPECT_OK(strategy_->SetUp(model_));
    EXPECT_OK(strategy_->Attach(model_.MakeOptimizer()));
    for (size_t i = 0; i < strategy_->devices().size(); ++i)
      traced_.emplace_back([this](const Tensor& x, const Tensor& y) { return Learn(x, y); });
  }

  absl::Status Take() {
    absl::Status status = strategy_->Run([&](const Replica& replica) {
      const auto [x, y] = ToDevice(rows_, replica.device);
      if (mode_ == Mode::kTracing) traced_[replica.index].Clear();
      auto [stepped, loss] = mode_ == Mode::kEager ? Learn(x, y) : traced_[replica.index](x, y);
      stepped.Update(loss.Item<float>().status());
      return stepped;
    });
    status.Update(context_.Sync());
    return status;
  }

  // Without the graphs' arena, which grows once their arguments have changed places.
  std::vector<int64_t> BytesInUse() const {
    EXPECT_OK(context_.Trim());
    std::vector<int64_t> bytes;
    for (const std::string& device : strategy_->devices())
      bytes.push_back(context_.GetMemoryInfo(device)->current_bytes);
    return bytes;
  }

  const Toy& model() const { return model_; }

 private:
  using Outcome = std::pair<absl::Status, Tensor>;

  Outcome Learn(const Tensor& x, const Tensor& y) const {
    Metrics metrics;
    Tensor loss;
    const absl::Status status =
        strategy_->Step({0.5}, [&](size_t) { return loss = model_.TrainingStep({x, y}, metrics); });
    return {status, loss};
  }

  Context& context_;
  const Toy model_{0.25};
  const std::unique_ptr<Strategy> strategy_;
  const Mode mode_;
  const Rows rows_ = ToyRows(context_, 8);
  std::deque<Function<Outcome(const Tensor&, const Tensor&)>> traced_;
};

class Faults : public TrainTest {
 protected:
  // Returns how many places the step has at which `site` can fail.
  int64_t FailEach(Fault::Site site, Steps& steps, int replicas) {
    EXPECT_OK(steps.Take());
    const std::vector<int64_t> in_use = steps.BytesInUse();
    for (int64_t skip = 0;; ++skip) {
      SCOPED_TRACE("skip " + std::to_string(skip));
      auto fault = FaultInjection::Start(*context_, {.site = site, .skip = skip}).value();
      const absl::Status outcome = steps.Take();
      if (fault->times_fired() == 0 || HasFailure()) return skip;
      EXPECT_THAT(outcome.message(), testing::HasSubstr("an injected"));
      fault = nullptr;

      const Doubles before = Weights(steps.model());
      EXPECT_OK(steps.Take());
      EXPECT_EQ(steps.BytesInUse(), in_use);
      EXPECT_NE(Weights(steps.model()), before);
      EXPECT_EQ(Weights(steps.model(), replicas - 1), Weights(steps.model()));
    }
  }
};
TESSERA_ON_ALL_DEVICES(Faults);

TEST_P(Faults, AtEachPlaceOfAStepGiveAnErrorAndTheNextStepWorks) {
  for (const int replicas : {2, 1}) {
    for (const Mode mode : {Mode::kEager, Mode::kTracing, Mode::kReplaying}) {
      Steps steps(*context_, On(replicas).strategy, mode);
      for (const Fault::Site site :
           {Fault::kAllocation, Fault::kLaunch, Fault::kCopy, Fault::kCollective}) {
        SCOPED_TRACE(testing::Message() << replicas << " replicas, mode " << static_cast<int>(mode)
                                        << ", site " << site);
        EXPECT_EQ(FailEach(site, steps, replicas) > 0, site != Fault::kCollective || replicas > 1);
      }
    }
  }
}

TEST_P(Faults, InMakingWayForASnapshotLoseNoVariable) {
  const DeviceScope on(*context_, Name(0));
  const Variable count(Constant(1.F));
  const Function advance([&] {
    count.AssignAdd(1).IgnoreError();
    return count.Read();
  });
  ASSERT_OK(advance());
  const Tensor snapshot = count.Read();
  {
    const Fault::Site site = on_cpu() ? Fault::kAllocation : Fault::kCopy;
    const auto fault = FaultInjection::Start(*context_, {.site = site, .count = 100}).value();
    EXPECT_THAT(advance().Wait().message(), testing::HasSubstr("injected"));
  }
  EXPECT_EQ(Values(snapshot), Doubles{2});
  EXPECT_EQ(Values(advance()), Doubles{3});
}

TEST_P(Faults, OfANullInputReachThePeersAlsoFromATrace) {
  if (on_cpu()) SplitEvenly(2);
  const Group group = Group::Create(*context_, {Name(0), Name(1)}).value();
  const auto join = [&] { return group.AllReduce(Tensor()); };
  for (const std::function<Tensor()>& call : {std::function<Tensor()>(join), {Function(join)}}) {
    const Tensor waiting = group.AllReduce(HardwareTest::On(0, 1));
    const DeviceScope on(*context_, Name(1));
    EXPECT_FAILS(call(), kFailedPrecondition, "null");
    EXPECT_FAILS(waiting, kFailedPrecondition, "null");
  }
}

// One thread issues both members, and reads nothing until the end.
TEST_P(Faults, NeverLetCollectivesOfDifferentStepsMeet) {
  if (on_cpu()) SplitEvenly(2);
  const Group group = Group::Create(*context_, {Name(1), Name(0)}).value();
  const std::vector<Tensor> weights = {HardwareTest::On(1, 1.F), HardwareTest::On(0, 2.F)};
  const auto gradient = [&](const Tensor& weight, const Tensor& step) {
    GradientTape tape;
    tape.Watch(weight);
    const Tensor most = group.AllReduce(group.AllReduce(weight * 10) * weight, MergeOp::kMax);
    return tape.Gradient(most * step, weight, OnesLike(step));
  };
  for (const bool traced : {false, true}) {
    for (const Fault::Site site : {Fault::kAllocation, Fault::kLaunch, Fault::kCollective}) {
      bool fired = true;
      for (int64_t skip = 0; fired && !HasFailure(); ++skip) {
        SCOPED_TRACE(testing::Message()
                     << "traced " << traced << ", site " << site << ", skip " << skip);
        const Function function(gradient);
        const auto issue = [&](int step) {
          std::vector<Tensor> results;
          results.reserve(2);
          for (const Tensor& weight : weights) {
            const Tensor factor = weight * 0 + step;
            results.push_back(traced ? function(weight, factor) : gradient(weight, factor));
          }
          return results;
        };
        auto fault = FaultInjection::Start(*context_, {.site = site, .skip = skip}).value();
        const std::vector<Tensor> first = issue(1);
        fired = std::exchange(fault, nullptr)->times_fired() > 0;
        const std::vector<Tensor> second = issue(3);
        EXPECT_EQ(Values(second[0]), Doubles{120});
        EXPECT_EQ(Values(second[1]), Doubles{300});
        EXPECT_EQ(first[0].Item<float>().value_or(40), 40);
        context_->Sync().IgnoreError();
      }
    }
  }
}

}  // namespace
}  // namespace tessera
