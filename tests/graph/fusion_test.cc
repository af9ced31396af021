// What a graph for a CPU is rewritten to, and that it still gives what eager execution gives.
#include "tessera/graph/executable/fusion.h"

#include <cmath>
#include <random>

#include "tessera/tests/graph/fusion_cases.h"
#include "tessera/tests/support/device_test.h"

namespace tessera::internal {
namespace {

class Fusion : public testing::Test {
 protected:
  using Body = std::function<Tensor(const Tensor&)>;

  void ExpectAsEager(const Body& body, const Tensor& x, double tolerance) {
    const Function traced(body);
    const Doubles first = Values(traced(x));
    EXPECT_TRUE(IsNear(first, Values(body(x)), tolerance));
    EXPECT_TRUE(IsNear(Values(traced(x)), first, 0));
  }

  // The kernels that are left, after checking the results.
  std::vector<std::string_view> KernelsOf(const Body& body, const Tensor& x) {
    ExpectAsEager(body, x, 1e-4);
    DerivedConstants derived(*DeviceOf(x), GiB(1));
    std::vector<std::string_view> names;
    for (const Node& node : FuseForCpu(TraceOf(body, x), derived).nodes) {
      if (!node.is_view()) names.push_back(node.op->name);
    }
    return names;
  }

  Tensor Normal(const Shape& shape) const { return random_.Normal(shape); }
  int64_t BytesInUse() { return context_.GetMemoryInfo("CPU:0")->current_bytes; }

  Context context_{Emulated(0)};
  const DeviceScope scope_{context_, "CPU:0"};
  const Generator random_{1};
};

TEST_F(Fusion, ConstantsAreFoldedAndRepeatedWorkIsShared) {
  const Tensor w = Normal({4, 4});
  const auto body = [&](const Tensor& x) {
    return Concat({MatMul(Transpose(x), Exp(w)), MatMul(Transpose(x), Exp(w))}, 0);
  };
  EXPECT_THAT(KernelsOf(body, Normal({4, 4})), testing::Contains("MatMul").Times(1));
  EXPECT_THAT(KernelsOf(body, Normal({4, 4})), testing::SizeIs(2));
}

TEST_F(Fusion, WorkThatDiffersInItsLastDigitsIsNotShared) {
  const Tensor ones = Fill({2}, 1, DType::kFloat64);
  const auto body = [&](const Tensor& x) {
    return LayerNorm(x, ones, ones, 1) - LayerNorm(x, ones, ones, 1 + 1e-9);
  };
  ExpectAsEager(body, Constant({1.0, 2.0}), 0);
}

TEST_F(Fusion, SpelledOutLayersBecomeOneKernelEach) {
  const Tensor scale = Normal({8});
  const Tensor mask = Concat({Fill({4, 5}, 0), Fill({1, 5}, -INFINITY)}, 0);
  const auto norm = [&](const Tensor& x) {
    const Tensor centred = x - Mean(x, {-1}, true);
    return centred / Sqrt(Mean(Square(centred), {-1}, true) + 1e-5) * scale + scale;
  };
  const auto attention = [&](const Tensor& x) {
    return MatMul(Softmax(MatMul(x * 0.5, Transpose(x, {0, 1, 3, 2})) / 2 + mask), x);
  };
  EXPECT_THAT(KernelsOf(norm, Normal({3, 8})), testing::ElementsAre("LayerNorm"));
  EXPECT_THAT(KernelsOf(attention, Normal({2, 3, 5, 8})), testing::ElementsAre("Attention"));
}

TEST_F(Fusion, ALayerNormIsRecognizedInItsUsualSpellings) {
  const Tensor scale = Normal({8});
  const auto norm_with = [&](const Body& square) {
    return [&, square](const Tensor& x) {
      const Tensor centred = x - Mean(x, {-1}, true);
      return centred * Rsqrt(Mean(square(centred), {-1}, true) + 1e-5) * scale + scale;
    };
  };
  const Tensor x = Normal({3, 8});
  const auto is_one_kernel = testing::ElementsAre("LayerNorm");
  EXPECT_THAT(KernelsOf(norm_with([](const Tensor& d) { return d * d; }), x), is_one_kernel);
  EXPECT_THAT(KernelsOf(norm_with([](const Tensor& d) { return Pow(d, 2); }), x), is_one_kernel);
  EXPECT_THAT(KernelsOf(norm_with([](const Tensor& d) { return Pow(d, 4); }), x),
              testing::Not(testing::Contains("LayerNorm")));
}

TEST_F(Fusion, AttentionOfOneQueryKeepsTheAccuracyOfItsProducts) {
  const Tensor keys = Normal({1, 2, 1024, 64});
  const auto attention = [&](const Tensor& x) {
    return MatMul(Softmax(MatMul(x, keys, {.transpose_b = true}) * 0.125), keys);
  };
  ExpectAsEager(attention, Normal({1, 2, 1, 64}), 0);
}

TEST_F(Fusion, ConvolutionsKeepOneLayoutBetweenThem) {
  const Tensor first = Normal({8, 3, 3, 3});
  const Tensor second = Normal({8, 1, 3, 3});
  const Tensor bias = Normal({8, 1, 1});
  const auto body = [&](const Tensor& x) {
    const Tensor a = Relu(Conv(x, first, {.padding = {1}, .channels_first = true}) + bias);
    const Tensor b = MaxPool(a, {2}, {.channels_first = true});
    const Tensor c = Conv(b, second, {.padding = {1}, .groups = 8, .channels_first = true});
    return Mean(Relu(c + b), {2, 3}, true);
  };
  EXPECT_THAT(KernelsOf(body, Normal({2, 3, 8, 6})),
              testing::ElementsAre("Transpose", "PackedConv", "MaxPool", "PackedConv", "Mean"));
}

TEST_F(Fusion, AConvolutionTakesOverOnlyWhatItsEpilogueCanDo) {
  const Tensor filter = Normal({1, 1, 8, 8});
  const Tensor bias = Normal({8});
  const Tensor x = Normal({2, 5, 6, 8});
  const auto kernels_after = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& rest) {
    return KernelsOf([&](const Tensor& in) { return rest(Conv(in, filter), in); }, x).size() - 1;
  };
  EXPECT_EQ(kernels_after([&](auto y, auto in) { return ClipByValue(in + (bias + y), -1, 2); }), 0);
  EXPECT_EQ(kernels_after([&](auto y, auto) { return Minimum(0.5, y); }), 0);
  EXPECT_EQ(kernels_after([&](auto y, auto in) { return Relu(y) + in; }), 1);
  EXPECT_EQ(kernels_after([&](auto y, auto) { return Relu(y + y); }), 1);
  EXPECT_EQ(kernels_after([&](auto y, auto) { return Maximum(y, bias); }), 1);
  EXPECT_EQ(kernels_after([&](auto y, auto) { return ClipByValue(y, 2, 1); }), 1);
  EXPECT_EQ(kernels_after([&](auto y, auto) { return Maximum(y, NAN); }), 1);
  EXPECT_EQ(kernels_after([&](auto y, auto in) { return y - in; }), 1);
}

TEST_F(Fusion, NanAndInfinityGoThroughAConvolutionsEpilogue) {
  for (const int threads : {1, 3}) {
    Context context(Emulated(0));
    ASSERT_OK(context.Configure({.intra_op_threads = threads}));
    const DeviceScope on(context, "CPU:0");
    const Generator random(1);
    // oneDNN has other kernels for each of these widths and numbers of groups.
    for (const auto& [width, groups] : {std::pair(1, 1), {3, 1}, {3, 4}, {3, 20}}) {
      const Tensor filter = random.Normal({width, width, 20 / groups, 20});
      const Tensor bias = random.Normal({20});
      const auto body = [&](const Tensor& x) {
        const Tensor y = Conv(x, filter, {.padding = {width / 2}, .groups = groups}) + bias;
        return ClipByValue(y + x, 0, 6);
      };
      for (const float odd : {NAN, INFINITY, -INFINITY}) {
        for (const int place : {0, 9000, 17999}) {
          std::vector<float> values(18000, 0.5F);
          values[place] = odd;
          ExpectAsEager(body, Constant(values, {1, 30, 30, 20}), 1e-4);
        }
      }
    }
  }
}

TEST_F(Fusion, ABatchNormIsFoldedIntoItsConvolution) {
  const Tensor filter = Normal({8, 3, 3, 3});
  const Tensor bias = Normal({8, 1, 1});
  const ChannelMoments moments = {Normal({8}), Exp(Normal({8}))};
  const Tensor scale = Normal({8});
  const auto body = [&](const Tensor& x) {
    const Tensor y = Conv(x, filter, {.channels_first = true}) + bias;
    return BatchNorm(y, moments, scale, moments.mean, {.channels_first = true});
  };
  EXPECT_THAT(KernelsOf(body, Normal({2, 3, 8, 6})),
              testing::ElementsAre("Transpose", "PackedConv", "Transpose"));
}

TEST_F(Fusion, ABatchNormIsNotFoldedIfThatWouldLoseDigitsOrOverflow) {
  const Tensor filter = Fill({1, 1, 1, 1}, 8);
  for (const auto& [mean, scale] : {std::pair(8000.F, 1.F), {0.F, 1e37F}}) {
    const ChannelMoments moments = {Constant({mean}), Constant({0.01F})};
    const Tensor scales = Constant({scale});
    const auto body = [&](const Tensor& x) {
      return BatchNorm(Conv(x, filter), moments, scales, {});
    };
    ExpectAsEager(body, Reshape(Constant({0.F, 0.25F}) + mean / 8, {1, 1, 2, 1}), 0);
  }
}

TEST_F(Fusion, FiltersArePackedOnceAFullSliceHasRoomAgain) {
  Context context(Emulated(0));
  ASSERT_OK(context.SetVirtualDeviceConfiguration("CPU:0", {{.memory_limit = MiB(32)}}));
  const DeviceScope on(context, "CPU:0");
  const auto bytes_in_use = [&] { return context.GetMemoryInfo("CPU:0")->current_bytes; };
  constexpr int64_t kFilterBytes = int64_t{3} * 3 * 256 * 256 * 4;
  const Tensor first = Fill({3, 3, 256, 256}, 1);
  const Tensor second = first * 2;
  const Tensor x = Fill({1, 6, 6, 256}, 1);
  const int64_t before = bytes_in_use();
  const Function convolve([&](const Tensor& images) { return Conv(Conv(images, first), second); });
  {
    const Tensor ballast = Fill({MiB(19)}, 0, DType::kUInt8);
    EXPECT_OK(convolve(x));
  }
  // A packed filter may be padded, by an amount that depends on the processor.
  EXPECT_LT(bytes_in_use(), before + 2 * kFilterBytes);
  EXPECT_OK(convolve(x));
  EXPECT_GE(bytes_in_use(), before + 2 * kFilterBytes);
}

TEST_F(Fusion, ShapesSharePackedFiltersWhichGiveWayToOtherTensors) {
  const Tensor filter = Normal({3, 3, 128, 128});
  const int64_t before = BytesInUse();
  const Function convolve([&](const Tensor& x) { return Conv(x, filter); });
  for (const int64_t batch : {2, 3, 4}) EXPECT_OK(convolve(Normal({batch, 8, 8, 128})));
  EXPECT_EQ(BytesInUse(), before + 3 * 3 * 128 * 128 * 4);
  EXPECT_OK(context_.Trim());
  EXPECT_EQ(BytesInUse(), before);
  EXPECT_OK(convolve(Normal({2, 8, 8, 128})));
  EXPECT_EQ(BytesInUse(), before + 3 * 3 * 128 * 128 * 4);
  EXPECT_EQ(convolve.trace_count(), 3);
}

TEST_F(Fusion, AFoldedCaptureIsStillFollowed) {
  Tensor captured = Constant(1.F);
  const Function f([&](const Tensor& x) { return x + captured * 2; });
  EXPECT_EQ(Values(f(Constant(0.F))), Doubles{2});
  captured = Constant(5.F);
  EXPECT_EQ(Values(f(Constant(0.F))), Doubles{10});
}

TEST_F(Fusion, RandomElementwiseProgramsKeepTheirBits) {
  const std::vector<Tensor> constants = {Normal({37}), Normal({5, 1, 1}), Normal({29, 1}),
                                         Normal({})};
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    const auto body = [&](const Tensor& x) {
      std::minstd_rand random(seed + 1);
      std::vector<Tensor> values = constants;
      values.push_back(x);
      for (int step = 0; step < 40; ++step) {
        const Tensor a = values.back();
        const Tensor b = values[random() % values.size()];
        const std::function<Tensor()> choices[] = {
            [&] { return a + b; },
            [&] { return Tanh(a * b); },
            [&] { return Select(a > b, b, a - step); },
            [&] { return Cast(Cast(a, DType::kFloat64) / 3, DType::kFloat32); },
            [&] { return Cast(Cast(b, DType::kBFloat16) * 3, DType::kFloat32) - a; },
            [&] { return a - Max(b); }};
        values.push_back(choices[random() % std::size(choices)]());
      }
      return values.back();
    };
    ExpectAsEager(body, Normal({5, 29, 37}), 0);
  }
}

TEST_F(Fusion, RandomImageProgramsMatchEager) {
  const Tensor filter = Normal({4, 4, 3, 3}) / 6;
  const std::vector<Tensor> constants = {Normal({4, 1, 1}), Normal({6}), Normal({1, 4, 6, 6})};
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const auto body = [&](const Tensor& x) {
      std::minstd_rand random(seed + 1);
      std::vector<Tensor> values = {x};
      const PoolOptions pool = {.strides = {1}, .padding = {1}, .channels_first = true};
      for (int step = 0; step < 12; ++step) {
        const Tensor a = values.back();
        const Tensor b = values[random() % values.size()];
        const Tensor& constant = constants[random() % constants.size()];
        const std::function<Tensor()> choices[] = {
            [&] { return Conv(a, filter, {.padding = {1}, .channels_first = true}); },
            [&] { return Conv(b, filter, {.padding = {1}, .channels_first = true}) + constant; },
            [&] { return Tanh(a + b); },
            [&] { return a * Sigmoid(Mean(b, {2, -1}, true)); },
            [&] { return a - Reshape(Mean(b, {0, 2, 3}), {4, 1, 1}); },
            [&] { return AvgPool(MaxPool(a, {3}, pool), {3}, pool); },
            [&] { return Slice(Concat({a, b}, 1), {0, 2, 0, 0}, {-1, 4, -1, -1}); },
            [&] { return MatMul(Softmax(MatMul(a, Transpose(b, {0, 1, 3, 2})) * 0.25), b); },
            [&] { return Transpose(a, {0, 1, 3, 2}); }};
        values.push_back(choices[random() % std::size(choices)]());
      }
      return values.back();
    };
    ExpectAsEager(body, Normal({1 + seed % 2, 4, 6, 6}), 1e-4);
  }
}

}  // namespace
}  // namespace tessera::internal
