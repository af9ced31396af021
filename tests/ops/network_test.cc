// What the table of ops leaves out: gradients, large and odd sizes, memory, and bad arguments.
#include <cmath>
#include <random>
#include <source_location>

#include "tessera/nn.h"
#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

using Tensors = std::vector<Tensor>;

class NetworkOps : public DeviceTest {
 protected:
  Tensor Random(const Shape& shape) {
    Doubles values(shape.num_elements());
    for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random_);
    return Constant(values, shape);
  }
  int64_t Draw(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  // Against a central difference, along a random direction of each operand.
  void CheckGradient(const std::vector<Shape>& shapes,
                     const std::function<Tensor(const Tensors&)>& f,
                     std::source_location at = std::source_location::current()) {
    SCOPED_TRACE(testing::Message() << "line " << at.line());
    Tensors x;
    GradientTape tape;
    for (const Shape& shape : shapes) tape.Watch(x.emplace_back(Random(shape)));
    const Tensor y = f(x);
    ASSERT_OK(y);
    const Tensor weights = Random(y.shape());
    const Tensors gradients = tape.Gradient(y, {x.begin(), x.end()}, weights);
    for (size_t i = 0; i < x.size(); ++i) {
      constexpr double kStep = 1e-6;
      const Tensor direction = Random(shapes[i]);
      const auto loss = [&](double distance) {
        Tensors moved = x;
        moved[i] = x[i] + direction * distance;
        return Sum(f(moved) * weights);
      };
      ASSERT_EQ(gradients[i].shape(), shapes[i]);
      EXPECT_TRUE(IsNear(Values(Sum(gradients[i] * direction)),
                         Values((loss(kStep) - loss(-kStep)) / (2 * kStep)), 1e-6))
          << "operand " << i;
    }
  }

  // The most memory that `work` holds beyond what is held before it.
  int64_t PeakOf(const std::function<void()>& work) {
    EXPECT_OK(context_->Sync());
    EXPECT_OK(context_->ResetPeakStats(Name(0)));
    const int64_t before = context_->GetMemoryInfo(Name(0))->current_bytes;
    work();
    EXPECT_OK(context_->Sync());
    return context_->GetMemoryInfo(Name(0))->peak_bytes - before;
  }

 private:
  std::mt19937 random_{7};
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(NetworkOps);

TEST_P(NetworkOps, ElementwiseGradientsMatchDifferences) {
  for (const char* op :
       {"Sin",       "Cos",   "Tan",   "Asin",  "Acos",      "Atan",     "Sinh", "Cosh",
        "Asinh",     "Atanh", "Log1p", "Expm1", "Softplus",  "Softsign", "Elu",  "Selu",
        "LeakyRelu", "Relu6", "Silu",  "Mish",  "HardSwish", "GeluTanh"}) {
    SCOPED_TRACE(op);
    CheckGradient({{9}}, [&](const Tensors& x) { return Execute(op, {x[0] * 0.9})[0]; });
  }
  CheckGradient({{9}}, [](const Tensors& x) { return Acosh(x[0] + 3); });
  CheckGradient({{2, 3}, {3}}, [](const Tensors& x) { return Atan2(x[0], x[1]); });
  CheckGradient({{2, 3}, {3}}, [](const Tensors& x) { return TruncateMod(x[0] * 5, x[1]); });
  CheckGradient({{9}, {}}, [](const Tensors& x) { return ClipByValue(x[0], x[1] - 1, 0.5); });
}

TEST_P(NetworkOps, ArrayGradientsMatchDifferences) {
  CheckGradient({{4, 7}},
                [](const Tensors& x) { return StridedSlice(x[0], {-1, 1}, {0, 9}, {-2, 3}); });
  CheckGradient({{2, 3}}, [](const Tensors& x) { return Tile(Reverse(x[0], {1}), {2, 3}); });
  CheckGradient({{2, 3}, {}},
                [](const Tensors& x) { return Pad(x[0], {1, 0}, {2, 1}, {.value = x[1]}); });
  for (const PadMode mode :
       {PadMode::kConstant, PadMode::kReflect, PadMode::kEdge, PadMode::kWrap}) {
    CheckGradient({{2, 3}}, [&](const Tensors& x) { return Pad(x[0], {1, 4}, {2, 1}, {mode}); });
  }
  const Tensor begin = Constant({1, 2});
  CheckGradient({{4, 5}, {2, 3}}, [&](const Tensors& x) { return UpdateSlice(x[0], x[1], begin); });
  const Tensor rows = Constant({2, 0, 2}, {3, 1});
  CheckGradient({{3, 4}}, [&](const Tensors& x) { return GatherNd(x[0], rows, 1); });
  CheckGradient({{3, 4}}, [&](const Tensors& x) { return GatherElements(x[0], rows, 0); });
  using enum ScatterMode;
  for (const ScatterMode mode : {kUpdate, kAdd, kMul, kMin, kMax}) {
    CheckGradient({{3, 4}, {3, 4}},
                  [&](const Tensors& x) { return TensorScatter(x[0], rows, x[1], mode); });
    CheckGradient({{3, 4}, {3, 1}},
                  [&](const Tensors& x) { return ScatterElements(x[0], rows, x[1], 0, mode); });
  }
  CheckGradient({{6, 2}}, [](const Tensors& x) { return TopK(x[0], 3, {0, false}).values; });
  for (const ScanOptions options : {ScanOptions{}, ScanOptions{true, true}}) {
    CheckGradient({{5, 2}}, [&](const Tensors& x) { return Cumsum(x[0], 0, options); });
    CheckGradient({{5, 2}}, [&](const Tensors& x) { return Cumprod(x[0], 0, options); });
  }
  CheckGradient({{2, 3, 3}, {3, 4}, {4}},
                [](const Tensors& x) { return Einsum("bii,ij,j->jb", x); });
  for (const MatMulOptions options : {MatMulOptions{}, MatMulOptions{true, true}}) {
    const auto product = [&](const Tensors& x) { return MatMul(x[0], x[1], options); };
    CheckGradient({{2, 5, 3, 3}, {3, 3}}, product);
    CheckGradient({{1, 3, 3}, {4, 3, 3}}, product);
  }
}

TEST_P(NetworkOps, CumprodHasAGradientAtZeros) {
  const Tensor x = Constant({2.0, 0.0, 3.0, 0.0, 5.0});
  GradientTape tape;
  tape.Watch(x);
  EXPECT_EQ(Values(tape.Gradient(Cumprod(x, 0), x)), (Doubles{1, 8, 0, 0, 0}));
}

TEST_P(NetworkOps, LayerGradientsMatchDifferences) {
  const ConvOptions conv = {
      .strides = {2, 1}, .padding = {1, 0, 2, 1}, .dilations = {1, 2}, .groups = 2};
  CheckGradient({{2, 5, 6, 4}, {3, 2, 2, 6}},
                [&](const Tensors& x) { return Conv(x[0], x[1], conv); });
  CheckGradient({{2, 3, 4, 6}, {3, 2, 2, 6}},
                [&](const Tensors& x) { return ConvTranspose(x[0], x[1], conv, {1, 2}); });
  CheckGradient({{1, 5, 2}, {3, 2, 2}}, [](const Tensors& x) {
    GradientTape tape;
    for (const Tensor& operand : x) tape.Watch(operand);
    const Tensors first = tape.Gradient(Square(AvgPool(Conv(x[0], x[1]), {2})), {x[0], x[1]});
    return Concat({Reshape(first[0], {-1}), Reshape(first[1], {-1})}, 0);
  });
  const PoolOptions pool = {
      .strides = {2}, .padding = {1}, .ceil_mode = true, .channels_first = true};
  CheckGradient({{2, 2, 6, 5}}, [&](const Tensors& x) { return MaxPool(x[0], {3}, pool); });
  CheckGradient({{2, 2, 6, 5}}, [&](const Tensors& x) { return AvgPool(x[0], {3}, pool); });
  CheckGradient({{1, 3, 4, 2}}, [](const Tensors& x) {
    return Resize(x[0], {5, 3}, {.method = ResizeOptions::Method::kCubic});
  });
  CheckGradient({{3, 2, 4}, {4}, {4}},
                [](const Tensors& x) { return BatchNorm(x[0], BatchMoments(x[0]), x[1], x[2]); });
  CheckGradient({{2, 4, 3}, {4}, {4}}, [](const Tensors& x) {
    return GroupNorm(x[0], 2, x[1], x[2], {.channels_first = true});
  });
  CheckGradient({{2, 5}, {5}}, [](const Tensors& x) { return RmsNorm(x[0], x[1]); });
  CheckGradient({{2, 3, 4}, {3, 2}, {3, 2}},
                [](const Tensors& x) { return RotaryEmbedding(x[0], x[1], x[2]); });
  const Tensor lengths = Constant({6, 2});
  CheckGradient({{2, 4, 3, 2}, {2, 2, 7, 2}, {2, 2, 7, 3}, {3, 7}}, [&](const Tensors& x) {
    return Attention(x[0], x[1], x[2], {.causal = true, .mask = x[3], .key_length = lengths});
  });
  CheckGradient({{1, 1, 300, 2}, {1, 1, 9, 2}, {1, 1, 9, 2}, {9}}, [](const Tensors& x) {
    return Attention(x[0], x[1], x[2], {.causal = true, .query_offset = 0, .mask = x[3]});
  });
}

// The CPU's float64 takes the plain kernel, which the table of ops and the differences check.
TEST_P(NetworkOps, TheLibrariesConvolveAsThePlainKernelDoes) {
  for (int trial = 0; trial < 24; ++trial) {
    const int rank = 1 + trial % 3;
    ConvOptions options = {{}, {}, false, {}, Draw(1, 3), trial % 2 == 0};
    const int64_t inputs = trial % 4 == 3 ? 1 : Draw(1, 9);
    Ints image;
    Ints filter;
    for (int axis = 0; axis < rank; ++axis) {
      image.push_back(Draw(5, 8));
      filter.push_back(Draw(1, 3));
      options.strides.push_back(Draw(1, 3));
      options.dilations.push_back(Draw(1, 2));
      options.padding.insert(options.padding.end(), {Draw(0, 2), Draw(0, 2)});
    }
    const int64_t outputs = options.groups * Draw(1, 9);
    image.insert(options.channels_first ? image.begin() : image.end(), inputs * options.groups);
    image.insert(image.begin(), 2);
    filter.insert(
        options.channels_first ? filter.begin() : filter.end(),
        {options.channels_first ? outputs : inputs, options.channels_first ? inputs : outputs});
    const auto all_parts = [&](const Tensor& x, const Tensor& w) {
      GradientTape tape;
      tape.Watch(x);
      tape.Watch(w);
      const Tensor y = Conv(x, w, options);
      const Tensor wave = Sin(Cast(Range(0, y.shape().num_elements()), DType::kFloat64));
      const Ints dims(y.shape().dims().begin(), y.shape().dims().end());
      Tensors parts = tape.Gradient(y, {x, w}, Cast(Reshape(Round(wave), dims), y.dtype()));
      parts.push_back(y);
      return parts;
    };
    // Every type holds these exactly.
    const Tensor x = Round(Random(Shape(image)) * 16) / 16;
    const Tensor w = Round(Random(Shape(filter)) * 16) / 16;
    const Tensors expected = [&] {
      const DeviceScope on_cpu(*context_, "CPU:0");
      return all_parts(x.To("CPU:0"), w.To("CPU:0"));
    }();
    for (const DType dtype :
         {DType::kFloat32, trial % 4 < 2 ? DType::kFloat16 : DType::kBFloat16}) {
      const Tensors parts = all_parts(Cast(x, dtype), Cast(w, dtype));
      for (size_t i = 0; i < parts.size(); ++i) {
        EXPECT_TRUE(IsNear(Values(parts[i]), Values(expected[i]), Tolerance(dtype)))
            << "trial " << trial << ", part " << i << ", " << DTypeName(dtype);
      }
    }
  }
}

TEST_P(NetworkOps, AttentionOverManyBlocksMatchesItsFormula) {
  const Tensor q = Random({1, 2, 150, 70});
  const Tensor k = Random({1, 2, 600, 70});
  const Tensor v = Random({1, 2, 600, 130});
  const Tensor mask = Random({150, 600}) > -0.5;
  const Tensor seen = LogicalAnd(mask, Range(0, 600) <= ExpandDims(Range(450, 600), 1));
  const Tensor scores = Select(seen, MatMul(q, k, {.transpose_b = true}) / 2, -INFINITY);
  const Doubles expected = Values(MatMul(Softmax(scores), v));
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kFloat16}) {
    const Tensor y = Attention(Cast(q, dtype), Cast(k, dtype), Cast(v, dtype),
                               {.causal = true, .scale = 0.5, .mask = mask});
    EXPECT_TRUE(IsNear(Values(y), expected, Tolerance(dtype))) << DTypeName(dtype);
  }
}

TEST_P(NetworkOps, AttentionIgnoresWhatLiesBeyondTheLength) {
  const Tensor q = Random({2, 1, 1, 2});
  const Tensor cache = BroadcastTo(Constant({1.0, 2.0, double{NAN}, 0.0}, {2, 2}), {2, 1, 2, 2});
  EXPECT_EQ(Values(Attention(q, cache, cache, {.key_length = Constant({1, 0})})),
            (Doubles{1, 2, 0, 0}));
  EXPECT_FAILS(Attention(q, cache, cache, {.key_length = Constant(3)}), kInvalidArgument, "3");
}

TEST_P(NetworkOps, AttentionNeverHoldsAllScores) {
  constexpr int64_t kLength = 4096;
  const Tensor x = Cast(Random({1, 1, kLength, 4}), DType::kFloat32);
  EXPECT_LT(PeakOf([&] { EXPECT_OK(Attention(x, x, x, {.causal = true})); }),
            kLength * kLength / 2);
}

TEST_P(NetworkOps, ProductsNeedNoCopyOfTheirWeights) {
  if (on_card()) GTEST_SKIP() << "cuBLAS takes a workspace that the slice can spare.";
  const Tensor weight = Fill({2048, 2048}, 1, DType::kBFloat16);
  const Tensor row = Fill({1, 2048}, 1, DType::kBFloat16);
  EXPECT_LT(PeakOf([&] { EXPECT_EQ(Values(MatMul(row, weight)), Doubles(2048, 2048)); }), MiB(3));

  const Tensor matrix = Fill({256, 256}, 1);
  GradientTape tape;
  tape.Watch(matrix);
  const Tensor y = MatMul(Fill({64, 2, 256}, 1), matrix);
  EXPECT_LT(PeakOf([&] { EXPECT_OK(tape.Gradient(y, matrix)); }), MiB(1));
}

TEST_P(NetworkOps, AssignSliceWritesInPlace) {
  if (on_plugin()) GTEST_SKIP() << "A plug-in never changes a buffer.";
  const Variable cache(Fill({256, 1024}, 0));
  const Variable position(Constant({0, 0}));
  const Tensor table = Cast(Random({4, 1024}), DType::kFloat32);
  const Tensor row = Fill({1, 1024}, 1);
  EXPECT_LT(PeakOf([&] { EXPECT_OK(cache.AssignSlice(Constant({255, 0}), row)); }), KiB(64));

  const Tensor step = Constant({1, 0});
  const Function decode([&](const Tensor& token) {
    cache.AssignSlice(position, Gather(table, token)).IgnoreError();
    position.AssignAdd(step).IgnoreError();
    const Tensor keys = Reshape(cache, {1, 1, 256, 1024});
    const Tensor length = Slice(position, {0}, {1});
    return Attention(Fill({1, 1, 1, 1024}, 0), keys, keys, {.key_length = length});
  });
  EXPECT_LT(PeakOf([&] {
              for (const int token : {3, 1}) EXPECT_OK(decode(Constant({token})));
            }),
            KiB(512));
  EXPECT_FAILS(decode(Constant({4})), kInvalidArgument, "4");
  EXPECT_TRUE(IsNear(Values(decode(Constant({2}))),
                     Values(Mean(Slice(table, {1, 0}, {3, -1}), {0})), 1e-5));
  EXPECT_EQ(decode.trace_count(), 1);
}

TEST_P(NetworkOps, AssignSliceSparesSnapshotsAndFailsWhole) {
  const Variable v(Constant({1, 2, 3}));
  {
    const Tensor snapshot = v.Read();
    EXPECT_OK(v.AssignSlice(Constant({1}), Constant({8, 9})));
    EXPECT_EQ(Values(snapshot), (Doubles{1, 2, 3}));
  }
  absl::Status status = v.AssignSlice(Constant({2}), Constant({5, 5}));
  status.Update(context_->Sync());
  EXPECT_FAILS(status, kInvalidArgument, "index 2");
  EXPECT_FAILS(v.AssignSlice(Constant({0}), Constant({1.0})), kInvalidArgument, "int32[3]");
  EXPECT_EQ(Values(v), (Doubles{1, 8, 9}));
}

TEST_P(NetworkOps, TopKOrdersTiesAndNan) {
  const auto [values, indices] = TopK(Constant({0.0F, NAN, -0.0F, 2.0F, -INFINITY, 2.0F}), 6);
  EXPECT_EQ(Values(indices), (Doubles{1, 3, 5, 0, 2, 4}));
  const Tensor many = Cast(Range(0, 100'000), DType::kFloat32);
  EXPECT_EQ(Values(TopK(Stack({many, -many}), 2).indices), (Doubles{99'999, 99'998, 0, 1}));
}

TEST_P(NetworkOps, EmptyTensorsGiveEmptyOrZeroResults) {
  EXPECT_EQ(Conv(Fill({0, 4, 2}, 1), Fill({3, 2, 5}, 1)).shape(), (Shape{0, 2, 5}));
  EXPECT_EQ(Values(Conv(Fill({1, 3, 0}, 1), Fill({3, 0, 2}, 1))), (Doubles{0, 0}));
  EXPECT_EQ(Values(Pad(Fill({0}, 1), {1}, {1})), (Doubles{0, 0}));
  EXPECT_EQ(TopK(Fill({2, 0}, 1), 0).values.shape(), (Shape{2, 0}));
  const Tensor none = Fill({1, 1, 0, 2}, 1);
  EXPECT_EQ(Values(Attention(Fill({1, 1, 1, 2}, 1), none, none)), (Doubles{0, 0}));
  EXPECT_EQ(Values(TensorScatter(Constant({1, 2}), Fill({0, 1}, 0, DType::kInt32),
                                 Fill({0}, 0, DType::kInt32))),
            (Doubles{1, 2}));
}

TEST_P(NetworkOps, BadArgumentsNameCauseAndRemedy) {
  const Tensor x = Fill({1, 4, 4, 3}, 1);
  EXPECT_FAILS(Conv(x, Fill({8, 4, 2, 2}, 1)), kInvalidArgument, "3 channels", "channels_first");
  EXPECT_FAILS(Conv(x, Fill({5, 5, 3, 1}, 1)), kInvalidArgument, "spans 5", "Pad");
  EXPECT_FAILS(Conv(x, Fill({1, 1, 3, 1}, 1), {.strides = {0}}), kInvalidArgument,
               "strides holds 0");
  EXPECT_FAILS(MaxPool(x, {2, 2, 2}), kInvalidArgument, "3 numbers", "Give 2");
  EXPECT_FAILS(Attention(x, Fill({1, 3, 4, 3}, 1), Fill({1, 3, 4, 3}, 1)), kInvalidArgument,
               "share");
  EXPECT_FAILS(Einsum("ij,jk", {Fill({2, 3}, 1), Fill({4, 2}, 1)}), kInvalidArgument, "3 and 4");
  EXPECT_FAILS(GatherNd(x, Constant({0, 4})), kInvalidArgument, "index 4");
  EXPECT_FAILS(ScatterNd(Constant({-1}), Constant(1), {2}), kInvalidArgument, "index -1");
  EXPECT_FAILS(TopK(x, 4).values, kInvalidArgument, "k is 4");
  EXPECT_FAILS(GroupNorm(x, 2, {}, {}), kInvalidArgument, "divisor");
  EXPECT_FAILS(Tile(Reshape(x, {7}), {1}), kInvalidArgument, "Reshape");
}

}  // namespace
}  // namespace tessera
