// All that a Function's body can take, read, make, change or return.
#include <future>
#include <map>
#include <span>
#include <thread>

#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

class Fidelity : public DeviceTest {};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Fidelity);

struct Prediction {
  Tensor scores;
  std::optional<Tensor> extra;
  std::map<std::string, Tensor> named;
  int classes = 0;
};

TEST_P(Fidelity, SpansGiveEachCallsValuesAndStayAsTheyAre) {
  const Function read([](absl::Span<const Tensor> terms) { return AddN(terms); });
  const Function writable([](std::span<Tensor> terms) { return terms[0] + terms[1]; });
  const Function writes([](absl::Span<Tensor> terms) { return terms[0] = terms[1]; });
  for (const float scale : {1.f, 10.f}) {
    std::vector<Tensor> terms = {Constant(scale), Constant(2 * scale)};
    EXPECT_EQ(Values(read(terms)), Doubles{3 * scale});
    EXPECT_EQ(Values(writable(terms)), Doubles{3 * scale});
    EXPECT_FAILS(writes(absl::MakeSpan(terms)), kFailedPrecondition, "span");
    EXPECT_EQ(Values(terms[0]), Doubles{scale});
  }
}

TEST_P(Fidelity, StructsOptionalsVariantsAndStatusesPassBothWays) {
  const Function twice([](const Prediction& in) -> absl::StatusOr<std::variant<int, Prediction>> {
    return Prediction{in.scores * 2, in.extra, {{"negated", -in.scores}}, in.classes};
  });
  for (const float x : {1.f, 2.f}) {
    const auto out = std::get<Prediction>(twice({Constant(x), Constant(-x), {}, 7}).value());
    EXPECT_EQ(Values(Stack({out.scores, *out.extra, out.named.at("negated")})),
              (Doubles{2 * x, -x, -x}));
    EXPECT_EQ(out.classes, 7);
  }
  EXPECT_EQ(twice.trace_count(), 1);
  EXPECT_FALSE(std::get<Prediction>(twice({Constant(1.f), {}, {}, 7}).value()).extra.has_value());
}

TEST_P(Fidelity, AssigningToACaptureNeverReplaysItsOldValue) {
  for (const bool keeps_a_copy : {false, true}) {
    Tensor total = Constant(1.F);
    const Tensor copy = keeps_a_copy ? total : Tensor();
    const Function accumulate([&](const Tensor& x) { return total = total + x; });
    EXPECT_EQ(Values(accumulate(Constant(2.F))), Doubles{3});
    EXPECT_FAILS(accumulate(Constant(2.F)), kFailedPrecondition, "left over");
  }
}

TEST_P(Fidelity, ACallThatFailsChangesNoVariable) {
  const Tensor table = Constant({10.f, 20.f});
  const Variable before(Constant(0.f));
  const Variable picked(Constant(0.f));
  const Function step([&](const Tensor& i) {
    EXPECT_OK(before.AssignAdd(1));
    EXPECT_OK(picked.Assign(Gather(table, i)));
    return before.Read();
  });
  for (int round = 1; round <= 3; ++round) {
    EXPECT_EQ(Values(step(Constant(1))), Doubles{1.0 * round});
    EXPECT_FAILS(step(Constant(7)), kInvalidArgument, "index 7");
    EXPECT_EQ(Values(Stack({before, picked})), (Doubles{1.0 * round, 20}));
  }
  EXPECT_OK(context_->Sync());
}

TEST_P(Fidelity, AnArgumentsLateErrorFailsTheCallAndChangesNoVariable) {
  const Tensor table = Constant({10.f, 20.f});
  const Variable total(Constant(0.f));
  const Function add([&](const Tensor& x) {
    total.AssignAdd(x).IgnoreError();
    return total.Read();
  });
  for (int round = 1; round <= 3; ++round) {
    EXPECT_OK(add(Gather(table, Constant(0))));
    EXPECT_FAILS(add(Gather(table, Constant(7))), kInvalidArgument, "index 7");
    EXPECT_EQ(Values(total), Doubles{10.0 * round});
  }
}

TEST_P(Fidelity, AVariableOrAGeneratorMadeInTheBodyIsNewInEachCall) {
  const Function sum([](const Tensor& x) {
    const Variable from_constant(Constant(1.f));
    const Variable from_argument(x);
    EXPECT_OK(from_constant.AssignAdd(x));
    EXPECT_OK(from_argument.AssignAdd(from_constant));
    return from_argument + Generator(3).Uniform({});
  });
  for (const float x : {1.f, 1.f, 5.f}) {
    EXPECT_EQ(Values(sum(Constant(x))), Values(2 * x + 1 + Generator(3).Uniform({})));
  }
  EXPECT_EQ(sum.trace_count(), 1);
}

TEST_P(Fidelity, AVariableThatOutlivesTheBodyGetsItsValue) {
  std::optional<Variable> lazy;
  const Function accumulate([&](const Tensor& x) {
    if (!lazy) lazy.emplace(x * 100);
    EXPECT_OK(lazy->AssignAdd(x));
    return lazy->Read();
  });
  for (const double total : {101, 102, 103}) {
    EXPECT_EQ(Values(accumulate(Constant(1.f))), Doubles{total});
  }
  EXPECT_EQ(accumulate.trace_count(), 2);

  const Function make([](const Tensor& x) { return Variable(x + 1); });
  const Variable first = make(Constant(1.f));
  const Variable second = make(Constant(2.f));
  EXPECT_EQ(Values(Stack({first, second})), (Doubles{2, 3}));
}

TEST_P(Fidelity, ACapturedTensorOrVariableThatIsReplacedIsNoticed) {
  Tensor scale = Constant(2.f);
  Variable offset(Constant(1.f));
  const Function line([&](const Tensor& x) { return x * scale + offset; });
  EXPECT_EQ(Values(line(Constant(1.f))), Doubles{3});
  scale = Constant(20.f);
  EXPECT_EQ(Values(line(Constant(1.f))), Doubles{21});
  offset = Variable(Constant(100.f));
  EXPECT_EQ(Values(line(Constant(1.f))), Doubles{120});
}

TEST_P(Fidelity, ATapeInTheBodySeesThatTwoArgumentsAreOneTensor) {
  const Function slope([](const Tensor& a, const Tensor& b) {
    GradientTape tape;
    tape.Watch(a);
    return tape.Gradient(a * b, a);
  });
  const Tensor x = Constant(3.f);
  EXPECT_EQ(Values(slope(x, Constant(3.f))), Doubles{3});
  EXPECT_EQ(Values(slope(x, x)), Doubles{6});
}

TEST_P(Fidelity, ATapeThatCrossesTheBodysEdgeIsRefused) {
  GradientTape outside;
  const Function watches([&](const Tensor& x) {
    outside.Watch(x);
    return x * x;
  });
  EXPECT_FAILS(watches(Constant(1.f)), kFailedPrecondition, "GradientTape from outside");

  const Variable w(Constant(1.f));
  std::optional<GradientTape> escaped;
  const Function starts([&] {
    escaped.emplace();
    return w * w;
  });
  const Tensor y = starts();
  EXPECT_FAILS(escaped->Gradient(y, w), kFailedPrecondition, "made while a Function was traced");
}

TEST_P(Fidelity, UpdatesFromSeveralThreadsAllCountWhenTheArgumentIsElsewhere) {
  const Variable count(Constant(0));
  const Function add([&](const Tensor& x) { return count.AssignAdd(x); });
  const Tensor one = Constant(1).To("CPU:0");
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const DeviceScope on(*context_, Name(0));
        for (int i = 0; i < 200; ++i) EXPECT_OK(add(one));
      });
    }
  }
  EXPECT_EQ(Values(count), Doubles{800});
}

// Its kernel returns only once a second call is in it too.
absl::Status Meet(const KernelContext& c) {
  static std::promise<void> second_arrived;
  static std::atomic<int> arrivals = 0;
  *c.output().as<float>() = *c.input(0).as<float>();
  if (++arrivals == 2) {
    second_arrived.set_value();
  } else if (second_arrived.get_future().wait_for(std::chrono::seconds(20)) !=
             std::future_status::ready) {
    return absl::DeadlineExceededError("the other call was kept out");
  }
  return absl::OkStatus();
}

TEST(SharedWeights, CallsThatOnlyReadAVariableOverlap) {
  static constexpr OpDef kMeet = {
      .name = "Meet",
      .infer = [](ShapeContext& c) { return c.AddOutput(DType::kFloat32, {}); },
      .cpu = {Meet}};
  ASSERT_OK(RegisterOp(kMeet));
  Context context;
  const Variable weight(Constant(context, 5.f));
  const Function read([&] { return Execute("Meet", {weight.Read()})[0]; });
  auto other = std::async(std::launch::async, read);
  EXPECT_EQ(Values(read()), Doubles{5});
  EXPECT_EQ(Values(other.get()), Doubles{5});
}

}  // namespace
}  // namespace tessera
