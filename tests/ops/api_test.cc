// The C++ face, Execute, bad input and random numbers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tessera/ops/generators/random.h"
#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

class Ops : public DeviceTest {
 protected:
  int64_t Bytes() { return context_->GetMemoryInfo(Name(0))->peak_bytes; }
  static Tensor Key(int64_t seed, int64_t counter = 0) { return Constant({seed, counter}); }
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Ops);

TEST_P(Ops, NumbersTakeTheDTypeBesideThem) {
  const Tensor x = Constant({1.0, 4.0});
  EXPECT_EQ(Values(2 / x - 0.5 * -x), (Doubles{2.5, 2.5}));
  EXPECT_EQ((Cast(x, DType::kFloat16) + 1).dtype(), DType::kFloat16);
  EXPECT_EQ(Values(Select(x >= 2, 1.5, 0)), (Doubles{0, 1.5}));
  EXPECT_EQ((Constant(int64_t{1}) + ((int64_t{1} << 60) + 1)).Item<int64_t>().value(),
            (int64_t{1} << 60) + 2);
  EXPECT_FAILS(Constant(1) * 2.5, kInvalidArgument, "2.5 is no int32");
  EXPECT_FAILS(Constant(uint8_t{1}) + 300, kInvalidArgument, "300 is no uint8");
}

TEST_P(Ops, ViewsShareStorageAndTemporariesAreReused) {
  const Tensor x = Fill({256, 1024}, 1);
  const Tensor view = Squeeze(ExpandDims(Reshape(Identity(x), {-1}), 0));
  EXPECT_EQ(Bytes(), MiB(1));
  EXPECT_EQ(Values(Relu((view + 1) * 3 - view))[5], 5);
  EXPECT_EQ(Bytes(), MiB(2));
  Tensor shared = x;
  EXPECT_EQ(Values(std::move(shared) + 1)[0], 2);
  EXPECT_EQ(Values(Reshape(x, {-1}) + 1)[0], 2);
  EXPECT_EQ(Values(view)[0], 1);
}

TEST_P(Ops, BadArgumentsFailAtTheCallAndNameOpAndShapes) {
  const Tensor x = Fill({2, 3}, 1);
  const int64_t huge = int64_t{1} << 40;
  const std::pair<Tensor, std::string> cases[] = {
      {MatMul(x, x), "MatMul(float32[2,3], float32[2,3])"},
      {Sum(x, {2}), "no axis 2"},
      {Sqrt(Constant(1)), "does not take int32"},
      {Reshape(x, {huge, huge}), "2^56"},
      {Reshape(Fill({0}, 1), {-1, 0}), "-1"},
      {Fill({huge, huge, 0}, 1), "2^56"},
      {Fill({1, 1, 1, 1, 1, 1, 1, 1, 1}, 1), "more than 8 dimensions"},
      {Slice(x, {1, 0}, {INT64_MAX, 1}), "out of range"},
      {Split(Fill({0}, 1), huge, 0)[0], "outputs"},
      {Range(0, INFINITY, 1, DType::kFloat32), "too many"},
      {LayerNorm(x, x, x), "[3]"},
      {Concat({}, 0), "at least 2"},
      {Execute("Fill", {Constant(2), Constant(1.f)})[0], "Give a vector"},
      {Execute("Sum", {x})[0], "at least 2"},
      {Execute("MatMul", {x, x}, {{"transpose_c", true}})[0], "Did you mean \"transpose_a\"?"},
      {Execute("Cast", {x}, {{"DstT", 3}})[0], "Give a dtype"},
      {Execute("Cast", {x})[0], "DstT is missing"}};
  for (const auto& [tensor, words] : cases) EXPECT_FAILS(tensor.status(), kInvalidArgument, words);
  EXPECT_FAILS(Execute("Softmx", {x})[0], kNotFound, "Did you mean \"Softmax\"?");
  EXPECT_FAILS(Fill({huge}, 1), kResourceExhausted, "4 TiB");
}

TEST_P(Ops, BadValuesAreReportedByTheNextReadOrSync) {
  const Tensor x = Fill({2, 3}, 1);
  const std::pair<std::function<Tensor()>, std::string> cases[] = {
      {[&] { return Gather(x, Constant({0, 2000000000})); }, "index 2000000000"},
      {[&] { return Gather(Fill({2, 0}, 1), Constant({-1})); }, "index -1"},
      {[&] { return SparseSoftmaxCrossEntropy(x, Constant({0, 3})); }, "label 3"},
      {[&] { return FloorDiv(Constant({7, 8}), Constant({1, 0})); }, "division of 8 by zero"},
      {[&] { return FloorMod(Constant({7}), 0); }, "by zero"},
      {[&] { return Pow(Constant({7}), -1); }, "negative power"}};
  for (const auto& [op, words] : cases) {
    static_cast<void>(op());
    EXPECT_FAILS(context_->Sync(Name(0)), kInvalidArgument, words);
    EXPECT_OK(x + 1);
    EXPECT_FAILS(op(), kInvalidArgument, words);
    context_->Sync().IgnoreError();
  }
  EXPECT_EQ(Values(FloorDiv(Constant({INT32_MIN, 7, 7}), Constant({-1, -1, -2}))),
            (Doubles{INT32_MIN, -7, -4}));
}

TEST_P(Ops, RandomBitsAreTheSameAsOnTheCpu) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    const auto draw = [&] {
      return std::array{Values(RandomUniform(Key(5), {20001}, dtype)),
                        Values(RandomNormal(Key(5), {20001}, dtype)),
                        Values(RandomPermutation(Key(5), 999))};
    };
    const auto here = draw();
    const DeviceScope on_the_cpu(*context_, "CPU:0");
    EXPECT_TRUE(here == draw());
    EXPECT_LT(std::ranges::max(here[0]), 1);
  }
}

TEST_P(Ops, RandomNumbersHaveTheirDistributions) {
  const auto mean = [](const Tensor& x) { return Values(Mean(Cast(x, DType::kFloat64)))[0]; };
  const Tensor uniform = RandomUniform(Key(1), {200000});
  EXPECT_NEAR(mean(uniform), 0.5, 0.003);
  EXPECT_NEAR(mean(uniform < 0.1), 0.1, 0.003);
  EXPECT_NEAR(mean(uniform * RandomUniform(Key(1, 1), {200000})), 0.25, 0.003);
  const Tensor normal = RandomNormal(Key(2), {200000});
  EXPECT_NEAR(mean(normal), 0, 0.01);
  EXPECT_NEAR(mean(Square(normal)), 1, 0.015);
  EXPECT_NEAR(mean(normal > 2), 0.02275, 0.002);
  Doubles order = Values(RandomPermutation(Key(3), 1000));
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  EXPECT_EQ(order, Values(Range(0, 1000)));
  const Generator generator(3);
  EXPECT_EQ(Values(generator.Uniform({4})), Values(RandomUniform(Key(3), {4})));
  EXPECT_EQ(Values(generator.Normal({4})), Values(RandomNormal(Key(3, 1), {4})));
}

TEST(Random, PhiloxMatchesItsPublishedVectorAndTheSeriesTheirFunctions) {
  EXPECT_THAT(internal::Philox(0, 0, 0).word,
              testing::ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  for (double x = 1; x > 1e-16; x *= 0.93) {
    EXPECT_NEAR(internal::PortableLog(x), std::log(x), 1e-14);
    EXPECT_NEAR(internal::PortableSin(x * M_PI_2), std::sin(x * M_PI_2), 1e-15);
  }
}

TEST_P(Ops, AnAppsOwnOpIsCheckedLikeAnyOther) {
  if (on_plugin()) GTEST_SKIP() << "An app's op has no lowering.";
  static constexpr OpDef kRefuses = {
      .name = "TestRefuses",
      .infer = [](ShapeContext& c) { return c.AddOutput(DType::kBool, {}); },
      .cpu = {[](const KernelContext&) { return absl::DataLossError("the tape is torn"); }}};
  ASSERT_OK(RegisterOp(kRefuses));
  const Tensor result = Execute("TestRefuses", {Constant(1)})[0];
  if (on_card()) {
    EXPECT_FAILS(result, kUnimplemented, "no CUDA kernel");
  } else {
    EXPECT_FAILS(result, kDataLoss, "TestRefuses", "the tape is torn");
  }
  static constexpr OpDef kTaken = {.name = "Sum", .infer = kRefuses.infer, .cpu = kRefuses.cpu};
  EXPECT_FAILS(RegisterOp(kTaken), kAlreadyExists, "Sum");
  EXPECT_FAILS(RegisterOp({.name = "Empty"}), kInvalidArgument, "shape rule");
}

}  // namespace
}  // namespace tessera
