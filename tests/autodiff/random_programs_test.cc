// Seeded random programs give the same through a Function as they do eagerly.
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t kSide = 4;
constexpr size_t kVariables = 3;

// All that a program can change.
struct World {
  explicit World(uint64_t seed) : random(seed) {
    for (size_t i = 0; i < kVariables; ++i) variables.emplace_back(Draw());
  }
  Tensor Draw() const { return random.Normal({kSide, kSide}, DType::kFloat64); }
  Tensors Snapshot() const {
    Tensors all = {random.key().Read(), calls.Read()};
    all.insert(all.end(), variables.begin(), variables.end());
    return all;
  }

  Generator random;
  Variable calls{Constant(0)};
  std::vector<Variable> variables;
};

// Each step works on the square matrices that the steps before it have made.
class Program {
 public:
  Program(unsigned seed, std::string other_device)
      : seed_(seed),
        other_device_(std::move(other_device)),
        captured_(Generator(seed).Normal({kSide, kSide}, DType::kFloat64)) {}

  bool gathers() const { return seed_ % 2 == 0; }

  // The first result counts the calls before this one.
  Tensors operator()(const World& world, const Tensor& x, const Tensor& rows) const {
    std::minstd_rand random(seed_ + 1);
    Tensors results = {world.calls.Read()};
    EXPECT_OK(world.calls.AssignAdd(1));
    Tensors values = {x, captured_};
    const size_t steps = 3 + random() % 20;
    const size_t gather_at = gathers() ? random() % steps : steps;
    for (size_t step = 0; step < steps; ++step) {
      if (step == gather_at) values.push_back(Gather(values[random() % values.size()], rows));
      values.push_back(Step(world, values, random));
    }
    for (size_t i = random() % 4; i > 0; --i) results.push_back(values[random() % values.size()]);
    return results;
  }

 private:
  Tensor Step(const World& world, const Tensors& values, std::minstd_rand& random) const {
    const Tensor& a = values[values.size() - 1 - random() % 2];
    const Tensor& b = values[random() % values.size()];
    const Variable& variable = world.variables[random() % kVariables];
    switch (random() % 14) {
      case 0:
        return (a + b) / 2;
      case 1:
        return Tanh(a * b);
      case 2:
        return Tanh(MatMul(a, b));
      case 3:
        return Transpose(a) - Mean(b, {0});
      case 4:
        return Reshape(Reshape(b, {-1}), {kSide, kSide});
      case 5:
        return world.Draw();
      case 6:
      case 7:
        return variable.Read();
      case 8:
        EXPECT_OK(variable.Assign(b));
        return a;
      case 9:
        EXPECT_OK(variable.Assign(Tanh(a)));
        return variable.Read();
      case 10:
        EXPECT_OK(variable.AssignAdd(Tanh(a)));
        return b;
      case 11: {
        GradientTape tape;
        const Tensor loss = Sum(Tanh(MatMul(a, variable)));
        EXPECT_OK(variable.AssignSub(Tanh(tape.Gradient(loss, variable))));
        return b - loss / 16;
      }
      case 12: {
        const Variable local(random() % 2 == 0 ? a : captured_);
        EXPECT_OK(local.AssignSub(b));
        return Tanh(local);
      }
      default:
        return seed_ % 3 == 0 ? a.To(other_device_).To(a.device()) : Softmax(a);
    }
  }

  const unsigned seed_;
  const std::string other_device_;
  const Tensor captured_;
};

class RandomPrograms : public HardwareTest {
 protected:
  void SetUp() override {
    HardwareTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    SplitEvenly(2);
    scope_.emplace(*context_, Name(0));
  }

  static Tensor Argument(int number) {
    return Generator(1000 + number).Normal({kSide, kSide}, DType::kFloat64);
  }
  static Tensor Rows(bool good) { return Constant({3, 0, good ? 0 : 9, 1}); }
  static void ExpectSame(const Tensors& traced, const Tensors& eager) {
    ASSERT_EQ(traced.size(), eager.size());
    for (size_t i = 0; i < traced.size(); ++i) {
      EXPECT_TRUE(IsNear(Values(traced[i]), Values(eager[i]), 1e-9)) << "tensor " << i;
    }
  }

  std::optional<DeviceScope> scope_;
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(RandomPrograms);

TEST_P(RandomPrograms, MatchEagerAmongSnapshotsUpdatesEvictionsAndFailures) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Program program(seed, Name(1));
    const World eager(seed);
    const World traced(seed);
    const Function function(
        [&](const Tensor& x, const Tensor& rows) { return program(traced, x, rows); });
    // They are read only at the end, so that a later call would be seen to overwrite them.
    Tensors got;
    Tensors wanted;
    Tensors failed;
    const auto keep = [](Tensors& all, const Tensors& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    std::minstd_rand random(seed + 1);
    for (int call = 0; call < 16; ++call) {
      const unsigned event = random() % 12;
      if (event == 0) {
        keep(got, traced.Snapshot());
        keep(wanted, eager.Snapshot());
      }
      if (event == 1) {
        ASSERT_OK(traced.variables[0].AssignAdd(1));
        ASSERT_OK(eager.variables[0].AssignAdd(1));
      }
      if (event == 2) {
        ASSERT_OK(context_->Trim(Name(0)));
      }
      std::optional<GradientTape> outer;
      if (event == 3 || event == 4) outer.emplace();
      if (program.gathers() && (event == 4 || event == 5)) {
        keep(failed, function(Argument(call), Rows(false)));
      }
      keep(got, function(Argument(call), Rows(true)));
      keep(wanted, program(eager, Argument(call), Rows(true)));
    }
    ExpectSame(got, wanted);
    ExpectSame(traced.Snapshot(), eager.Snapshot());
    for (const Tensor& result : failed) EXPECT_FAILS(result, kInvalidArgument, "index 9");
    EXPECT_EQ(function.trace_count(), 1);
    EXPECT_OK(context_->Sync());
  }
}

TEST_P(RandomPrograms, OnSeveralThreadsMatchEagerCallsInSomeOrder) {
  constexpr int kThreads = 4;
  constexpr int kCallsEach = 12;
  for (unsigned seed = 100; seed < 118 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Program program(seed, Name(1));
    const World eager(seed);
    const World traced(seed);
    const Function function(
        [&](const Tensor& x, const Tensor& rows) { return program(traced, x, rows); });
    std::mutex mutex;
    std::map<double, std::pair<int, Tensors>> in_order;
    const auto serve = [&](int thread) {
      const DeviceScope on(*context_, Name(0));
      // One thread's calls run as ordinary ops, between the others' compiled ones.
      std::optional<GradientTape> outer;
      if (thread == 0) outer.emplace();
      for (int number = thread; number < kThreads * kCallsEach; number += kThreads) {
        if (program.gathers() && number % 5 == 0) {
          EXPECT_FAILS(function(Argument(number), Rows(false))[0], kInvalidArgument, "index 9");
        }
        Tensors results = function(Argument(number), Rows(true));
        const double position = Values(results[0]).at(0);
        const std::lock_guard lock(mutex);
        in_order[position] = {number, std::move(results)};
      }
    };
    {
      std::vector<std::jthread> threads;
      threads.reserve(kThreads);
      for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(serve, thread);
    }
    ASSERT_EQ(in_order.size(), kThreads * kCallsEach);
    for (const auto& [position, call] : in_order) {
      ExpectSame(call.second, program(eager, Argument(call.first), Rows(true)));
    }
    ExpectSame(traced.Snapshot(), eager.Snapshot());
  }
}

}  // namespace
}  // namespace tessera
