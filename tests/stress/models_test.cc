// A compiled ONNX model in combination with faults, tight slices, live changes and fork.
#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <cmath>
#include <random>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "tessera/testing.h"
#include "tessera/tests/onnx/builder.h"
#include "tessera/tests/stress/heap.h"
#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

std::vector<float> Wave(int64_t count, float amplitude) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = amplitude * std::sin(static_cast<float>(i) * 0.7F);
  return values;
}

// It has something for each pass: a convolution with a batch norm, a gather, a norm and products.
std::string SavedClassifier() {
  OnnxBuilder builder;
  builder.Input("images", {-1, 4, 16, 16})
      .Input("ids", {-1}, OnnxBuilder::kInt64)
      .Weight("filter", {16, 4, 3, 3}, Wave(int64_t{16} * 4 * 3 * 3, 0.2F))
      .Weight("ones", {16}, std::vector(16, 1.F))
      .Weight("shift", {16}, Wave(16, 0.1F))
      .Weight("dense", {1024, 64}, Wave(int64_t{1024} * 64, 0.05F))
      .Weight("table", {10, 64}, Wave(640, 1))
      .Weight("gain", {64}, Wave(64, 2))
      .Node("Conv", {"images", "filter"}, {"convolved"}, {{"pads", {1, 1, 1, 1}}})
      .Node("BatchNormalization", {"convolved", "ones", "shift", "shift", "ones"}, {"normalized"})
      .Node("Relu", {"normalized"}, {"active"})
      .Node("MaxPool", {"active"}, {"pooled"}, {{"kernel_shape", {2, 2}}, {"strides", {2, 2}}})
      .Node("Flatten", {"pooled"}, {"rows"})
      .Node("MatMul", {"rows", "dense"}, {"features"})
      .Node("Gather", {"table", "ids"}, {"embedded"})
      .Node("Add", {"features", "embedded"}, {"sum"})
      .Node("LayerNormalization", {"sum", "gain"}, {"logits"})
      .Node("LogSoftmax", {"logits"}, {"scores"})
      .Output("scores");
  return WriteFile("stressed.onnx", builder.Bytes());
}

class StressedModels : public HardwareTest {
 protected:
  void Serve(int64_t limit) {
    SplitInto({{.memory_limit = limit, .label = "serve"}, {.memory_limit = MiB(8)}});
    Context plain(Emulated(0));
    const OnnxModel reference = OnnxModel::Load(plain, path_).value();
    row_ = Values(Call(plain, reference, 1));
  }

  absl::StatusOr<OnnxModel> Load() { return OnnxModel::Load(*context_, path_, {"serve"}); }

  // Every row of a batch is the same, and so is every row of the result.
  static Tensor Call(Context& context, const OnnxModel& model, int64_t batch) {
    const DeviceScope on(context, model.device());
    const Tensor images = BroadcastTo(Constant(Wave(1024, 1), {4, 16, 16}), {batch, 4, 16, 16});
    return model({{"images", images}, {"ids", Fill({batch}, 3, DType::kInt64)}}).at("scores");
  }

  // A call that succeeds must give the right numbers.
  absl::Status CheckedCall(const OnnxModel& model, int64_t batch) {
    const auto scores = Call(*context_, model, batch).ToVector<float>();
    if (!scores.ok()) return scores.status();
    Doubles want;
    for (int64_t i = 0; i < batch; ++i) want.insert(want.end(), row_.begin(), row_.end());
    EXPECT_TRUE(IsNear({scores->begin(), scores->end()}, want, 1e-4)) << "batch " << batch;
    return absl::OkStatus();
  }

  int64_t BytesInUse() { return context_->GetMemoryInfo("serve")->current_bytes; }

  const std::string path_ = SavedClassifier();
  Doubles row_;
};
TESSERA_ON_ALL_DEVICES(StressedModels);

TEST_P(StressedModels, AFaultAtAnyPlaceGivesAnErrorOrTheRightResultAndLeaksNothing) {
  Serve(MiB(64));
  for (const Fault::Site site : {Fault::kAllocation, Fault::kLaunch, Fault::kCopy}) {
    // A single fault lets the model fall back to interpreting. A lasting one does not.
    for (const int count : {1, 1000}) {
      int64_t skip = 0;
      for (bool has_fired = true; has_fired && !HasFailure(); ++skip) {
        SCOPED_TRACE(testing::Message() << "site " << site << ", " << count << " after " << skip);
        auto fault =
            FaultInjection::Start(*context_, {.site = site, .skip = skip, .count = count}).value();
        absl::StatusOr<OnnxModel> model = Load();
        absl::Status outcome = model.status();
        // These calls compile, capture and replay.
        for (int call = 0; call < 3 && model.ok(); ++call) outcome.Update(CheckedCall(*model, 2));
        outcome.Update(context_->Sync());
        has_fired = fault->times_fired() > 0;
        fault = nullptr;
        if (!outcome.ok()) {
          EXPECT_THAT(outcome.message(), testing::HasSubstr("injected"));
        }

        if (!model.ok()) model = Load();
        ASSERT_OK(model);
        EXPECT_OK(CheckedCall(*model, 2));
        model = absl::CancelledError();
        EXPECT_OK(context_->Trim());
        EXPECT_EQ(BytesInUse(), 0);
      }
      EXPECT_TRUE(site == Fault::kCopy || skip > 9) << skip;
    }
  }
}

TEST_P(StressedModels, ARefusedCallLeavesNothingForSyncToReport) {
  Serve(MiB(4));
  // Each of the attention's three operands is transposed by an op of its own.
  const std::string bytes =
      OnnxBuilder()
          .Input("x", {-1, 16, 256})
          .Node("Attention", {"x", "x", "x"}, {"y"}, {{"q_num_heads", {4}}, {"kv_num_heads", {4}}})
          .Output("y")
          .Bytes();
  const OnnxModel model =
      OnnxModel::Load(*context_, WriteFile("attend.onnx", bytes), {"serve"}).value();
  const DeviceScope on(*context_, "serve");
  const Tensor large = Fill({160, 16, 256}, 1);
  ASSERT_OK(large.Wait());
  Tensor output = model({{"x", large}}).at("y");
  const absl::Status first = output.Wait();
  EXPECT_FAILS(first, kResourceExhausted, "Attention");
  EXPECT_OK(context_->Sync());

  for (int step = 0; step < 3; ++step) output = model({{"x", output}}).at("y");
  EXPECT_EQ(output.Wait(), first);

  model({{"x", large}});
  EXPECT_FAILS(context_->Sync(), kResourceExhausted, "OnnxModel");
}

TEST_P(StressedModels, ALoadThatDoesNotFitSaysWhatTheWeightsTake) {
  Serve(MiB(4));
  const std::string bytes = OnnxBuilder()
                                .Weight("a", {3 << 18}, std::vector(3 << 18, 1.F))
                                .Weight("b", {3 << 18}, std::vector(3 << 18, 2.F))
                                .Node("Add", {"a", "b"}, {"y"})
                                .Output("y")
                                .Bytes();
  EXPECT_FAILS(OnnxModel::Load(*context_, WriteFile("heavy.onnx", bytes), {"serve"}),
               kResourceExhausted, "weights take 6 MiB", "larger slice");
  EXPECT_EQ(BytesInUse(), 0);
}

// For a long run, set TESSERA_TEST_CALLS.
TEST_P(StressedModels, ChangingShapesInATightSliceTakeFlatMemory) {
  if (kSanitized) GTEST_SKIP() << "A sanitizer has its own malloc.";
  const char* const requested = std::getenv("TESSERA_TEST_CALLS");
  const int64_t calls = requested != nullptr ? std::atoll(requested) : 1500;
  // The largest batch needs most of this, so the traces keep evicting each other.
  Serve(MiB(4));
  const OnnxModel model = Load().value();
  std::mt19937 random(1);
  size_t heap = 0;
  for (int64_t call = 0; call < calls && !HasFailure(); ++call) {
    ASSERT_OK(CheckedCall(model, 1 + static_cast<int64_t>(random() % 40))) << call;
    if (call < calls / 2) heap = std::max(heap, HeapBytes());
  }
  EXPECT_LT(HeapBytes(), heap + MiB(1));
}

TEST_P(StressedModels, ThreadsCallItWhileItsSliceIsResizedTrimmedAndFilled) {
  Serve(MiB(16));
  const OnnxModel model = Load().value();
  std::atomic<int> served = 0;
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    callers.emplace_back([&, thread](const std::stop_token& stop) {
      for (int call = 0; !stop.stop_requested(); ++call) {
        const absl::Status outcome = CheckedCall(model, 1 + (thread + call) % 5);
        EXPECT_TRUE(outcome.ok() || absl::IsResourceExhausted(outcome)) << outcome;
        served += outcome.ok() ? 1 : 0;
      }
    });
  }
  for (int round = 0; (round < 60 || served < 100) && !HasFailure(); ++round) {
    const int64_t limit = MiB(round % 2 == 0 ? 4 : 16);
    const absl::Status resized =
        context_->ReconfigureSlice({.memory_limit = limit, .label = "serve"});
    EXPECT_TRUE(resized.ok() || absl::IsFailedPrecondition(resized)) << resized;
    const DeviceScope on(*context_, "serve");
    const Tensor filler = Fill({std::max<int64_t>(0, limit - BytesInUse() - 100'000) / 4}, 0);
    filler.Wait().IgnoreError();
    EXPECT_OK(context_->Trim());
  }
  callers.clear();
  EXPECT_OK(CheckedCall(model, 5));
}

TEST_P(StressedModels, LoadingWithoutAFreeDescriptorSaysSo) {
  if (kSanitized) GTEST_SKIP() << "A sanitizer needs descriptors of its own.";
  Serve(MiB(16));
  ASSERT_OK(context_->Initialize());
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  {
    const rlimit none = {0, usual.rlim_max};
    const absl::Cleanup restore = [&] { setrlimit(RLIMIT_NOFILE, &usual); };
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
    EXPECT_FAILS(Load(), kResourceExhausted, "stressed.onnx", "open files", "ulimit -n");
  }
  EXPECT_OK(CheckedCall(Load().value(), 1));
}

TEST_P(StressedModels, AForkedChildIsRefusedWhileTheParentGoesOn) {
  if (kSanitized) GTEST_SKIP() << "The sanitizers do not support threads before a fork.";
  Serve(MiB(16));
  const OnnxModel model = Load().value();
  const std::jthread caller([&](const std::stop_token& stop) {
    for (int call = 0; !stop.stop_requested(); ++call) EXPECT_OK(CheckedCall(model, 1 + call % 20));
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(absl::IsFailedPrecondition(Call(*context_, model, 1).Wait()) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace tessera
