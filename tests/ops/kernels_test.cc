// Every kernel against a plain reference, on seeded random large, odd, unaligned and broadcast
// shapes.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

using enum DType;

// Calls `visit` with each index of `shape`, in row-major order.
void ForEachIndex(const Shape& shape, const std::function<void(const int64_t*)>& visit) {
  int64_t index[Shape::kMaxRank] = {};
  for (int64_t left = shape.num_elements(); left > 0; --left) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }
}

// Where `index`, of `rank` axes, falls in a shape that broadcasts to them.
int64_t Offset(const Shape& shape, const int64_t* index, int rank) {
  int64_t offset = 0;
  for (int axis = -shape.rank(); axis < 0; ++axis)
    offset = offset * shape[axis] + index[rank + axis] % shape[axis];
  return offset;
}

class Kernels : public DeviceTest {
 protected:
  Tensor Random(const Shape& shape, DType dtype = kFloat32, double low = -3, double high = 3) {
    Doubles values(shape.num_elements());
    for (double& value : values)
      value = low + (high - low) * static_cast<double>(random_()) / 0x1p31;
    return Cast(Constant(values, shape), dtype);
  }

  static void ExpectNear(const Tensor& got, const Doubles& want, double scale = 1) {
    EXPECT_TRUE(IsNear(Values(got), want, scale * Tolerance(got.dtype())))
        << DTypeName(got.dtype()) << got.shape();
  }

  static Doubles Zip(const Tensor& a, const Tensor& b,
                     const std::function<double(double, double)>& f) {
    const Shape shape = BroadcastShapes(a.shape(), b.shape()).value();
    const Doubles x = Values(a);
    const Doubles y = Values(b);
    Doubles want;
    ForEachIndex(shape, [&](const int64_t* i) {
      want.push_back(
          f(x[Offset(a.shape(), i, shape.rank())], y[Offset(b.shape(), i, shape.rank())]));
    });
    return want;
  }

  // For each result of a reduction, the values that go into it.
  static std::vector<Doubles> Groups(const Tensor& x, const Ints& axes) {
    Ints kept(x.shape().dims().begin(), x.shape().dims().end());
    for (const int64_t axis : axes) kept[axis] = 1;
    const Shape result(kept);
    std::vector<Doubles> groups(result.num_elements());
    const Doubles values = Values(x);
    const double* value = values.data();
    ForEachIndex(x.shape(), [&](const int64_t* i) {
      groups[Offset(result, i, result.rank())].push_back(*value++);
    });
    return groups;
  }

  static Doubles Each(const std::vector<Doubles>& groups,
                      const std::function<double(const Doubles&)>& f) {
    Doubles results;
    for (const Doubles& group : groups) results.push_back(f(group));
    return results;
  }

  static double Total(const Doubles& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

  std::minstd_rand random_{7};
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(Kernels);

TEST_P(Kernels, Unary) {
  const struct {
    Tensor (*op)(Operand);
    double (*reference)(double);
  } cases[] = {{Neg, [](double x) { return -x; }},
               {Abs, [](double x) { return std::abs(x); }},
               {Square, [](double x) { return x * x; }},
               {Sqrt, [](double x) { return std::sqrt(x); }},
               {Rsqrt, [](double x) { return 1 / std::sqrt(x); }},
               {Exp, [](double x) { return std::exp(x); }},
               {Log, [](double x) { return std::log(x); }},
               {Tanh, [](double x) { return std::tanh(x); }},
               {Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
               {Erf, [](double x) { return std::erf(x); }},
               {Gelu, [](double x) { return x * (1 + std::erf(x / std::sqrt(2))) / 2; }},
               {Relu, [](double x) { return x < 0 ? 0 : x; }},
               {IsFinite, [](double x) { return std::isfinite(x) ? 1.0 : 0.0; }}};
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    const Tensor edges = Cast(Constant(Doubles{0, INFINITY, -INFINITY, NAN, -200, 1e-4}), dtype);
    const Tensor x = Concat({Random({dtype == kFloat32 ? 70001 : 1003}, dtype, -9, 9), edges}, 0);
    const Doubles values = Values(x);
    for (const auto& [op, reference] : cases) {
      Doubles want = values;
      for (double& value : want) value = reference(value);
      ExpectNear(op(x), want);
    }
  }
}

TEST_P(Kernels, ExpAndLogHoldOverTheirWholeRange) {
  for (const auto& [dtype, edge] : {std::pair(kFloat32, 88.7), std::pair(kFloat64, 709.7)}) {
    const Tensor x =
        Concat({Random({999}, dtype, 2 - edge, edge), Cast(Constant({edge}), dtype)}, 0);
    ExpectNear(Log(Exp(x)), Values(x));
    EXPECT_EQ(Values(Exp(Cast(Constant({edge + 0.1, 1e30, -1e30}), dtype))),
              (Doubles{INFINITY, INFINITY, 0}));
  }
  // XLA takes a subnormal number for 0.
  if (!on_plugin()) ExpectNear(Log(Constant({1e-42f})), {std::log(double{1e-42f})});
}

TEST_P(Kernels, ExpAndTanhOfFloatsAreWithinAFewUnitsInTheLastPlace) {
  if (on_plugin()) GTEST_SKIP() << "A plug-in has its own exp and tanh.";
  const auto worst = [](const Tensor& got, const Tensor& x, double (*reference)(double)) {
    const Doubles inputs = Values(x);
    double most = 0;
    for (size_t i = 0; const double value : Values(got)) {
      const double want = reference(inputs[i++]);
      const double unit = std::ldexp(1, std::max(std::ilogb(want), -126) - 23);
      most = std::max(most, std::abs(value - want) / unit);
    }
    return most;
  };
  for (const double edge : {1e-30, 1e-3, 0.7, 12.0, 104.0}) {
    const Tensor x = Random({20001}, kFloat32, -edge, std::min(edge, 88.7));
    EXPECT_LE(worst(Exp(x), x, std::exp), 2) << edge;
    EXPECT_LE(worst(Tanh(x), x, std::tanh), 3) << edge;
  }
  const Tensor edges = Constant({NAN, INFINITY, -INFINITY});
  EXPECT_TRUE(IsNear(Values(Exp(edges)), {NAN, INFINITY, 0}, 0));
  EXPECT_TRUE(IsNear(Values(Tanh(edges)), {NAN, 1, -1}, 0));
}

TEST_P(Kernels, Binary) {
  const struct {
    const char* op;
    double (*reference)(double, double);
  } cases[] = {{"AddV2", [](double a, double b) { return a + b; }},
               {"Sub", [](double a, double b) { return a - b; }},
               {"Mul", [](double a, double b) { return a * b; }},
               {"RealDiv", [](double a, double b) { return a / b; }},
               {"FloorDiv", [](double a, double b) { return std::floor(a / b); }},
               {"FloorMod", [](double a, double b) { return a - std::floor(a / b) * b; }},
               {"Pow", [](double a, double b) { return std::pow(a, b); }},
               {"Maximum", [](double a, double b) { return std::max(a, b); }},
               {"Minimum", [](double a, double b) { return std::min(a, b); }},
               {"SquaredDifference", [](double a, double b) { return (a - b) * (a - b); }},
               {"Equal", [](double a, double b) { return 1.0 * (a == b); }},
               {"NotEqual", [](double a, double b) { return 1.0 * (a != b); }},
               {"Less", [](double a, double b) { return 1.0 * (a < b); }},
               {"LessEqual", [](double a, double b) { return 1.0 * (a <= b); }},
               {"Greater", [](double a, double b) { return 1.0 * (a > b); }},
               {"GreaterEqual", [](double a, double b) { return 1.0 * (a >= b); }}};
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16, kInt32, kInt64, kUInt8}) {
    const Tensor a = Cast(Random({37, 41}, kInt32, dtype == kUInt8 ? 4 : -9, 10), dtype);
    const Tensor b = Cast(Random({41}, kInt32, 1, 5), dtype);
    for (const auto& [name, reference] : cases) {
      SCOPED_TRACE(name);
      const std::vector<const OpDef*> ops = ListOps();
      if (!(*std::ranges::find(ops, name, &OpDef::name))->dtypes.contains(dtype)) continue;
      ExpectNear(Execute(name, {a, b})[0], Zip(a, b, reference));
    }
  }
}

TEST_P(Kernels, Broadcasting) {
  const std::pair<Shape, Shape> shapes[] = {
      {{100003}, {100003}},         {{70001}, {}},
      {{67, 1024}, {1024}},         {{131, 1}, {131, 701}},
      {{257, 1}, {1, 260}},         {{30011, 3}, {3}},
      {{5, 1, 7, 72}, {11, 1, 72}}, {{3, 1, 5, 1, 7, 1}, {4, 1, 6, 1, 9}}};
  for (const auto& [left, right] : shapes) {
    for (const DType dtype : {kFloat32, kBFloat16, kInt64}) {
      const Tensor a = Random(left, dtype);
      const Tensor b = Random(right, dtype);
      ExpectNear(a - b, Zip(a, b, std::minus()));
      ExpectNear(Select(LogicalOr(a > b, LogicalNot(LogicalAnd(true, a > 0))), b, 1),
                 Zip(a, b, [](double x, double y) { return x > y || x <= 0 ? y : 1; }));
    }
  }
}

TEST_P(Kernels, CastBetweenAllTypes) {
  const Doubles values = Values(Random({4099}, kInt32, 0, 200));
  for (int from = 0; from < kDTypeCount - 1; ++from) {
    const Tensor x = Cast(Constant(values), static_cast<DType>(from));
    for (int to = 0; to < kDTypeCount - 1; ++to)
      EXPECT_EQ(Values(Cast(x, static_cast<DType>(to))), values);
    EXPECT_EQ(Values(Cast(Cast(x, kBool), x.dtype())), Values(Minimum(x, 1)));
  }
  EXPECT_EQ(Values(Cast(Constant({1e20f, -1e20f, NAN}), kInt32)),
            (Doubles{INT32_MAX, INT32_MIN, 0}));
}

TEST_P(Kernels, Reductions) {
  const std::pair<Shape, Ints> cases[] = {
      {{200003}, {0}},     {{3, 40001}, {1}},     {{5, 20480}, {1}},           {{301, 132}, {1}},
      {{20011, 5}, {1}},   {{20011, 5}, {0}},     {{700, 132}, {0}},           {{19, 2051}, {0}},
      {{7, 601, 12}, {1}}, {{33, 7, 65}, {0, 2}}, {{5, 4, 3, 6, 7}, {0, 2, 4}}};
  for (const auto& [shape, axes] : cases) {
    for (const DType dtype : {kFloat32, kBFloat16, kInt32}) {
      SCOPED_TRACE(shape.ToString());
      const Tensor x = Random(shape, dtype, -40, 100);
      const std::vector<Doubles> groups = Groups(x, axes);
      ExpectNear(Sum(x, axes), Each(groups, Total), 3);
      ExpectNear(Mean(x, axes), Each(groups, [&](const Doubles& g) {
                   const double mean = Total(g) / static_cast<double>(g.size());
                   return dtype == kInt32 ? std::trunc(mean) : mean;
                 }));
      ExpectNear(Max(x, axes), Each(groups, [](const Doubles& g) { return std::ranges::max(g); }));
      ExpectNear(Min(x, axes), Each(groups, [](const Doubles& g) { return std::ranges::min(g); }));
      ExpectNear(Prod(Cast(x > -35, dtype) * 2 - 1, axes), Each(groups, [](const Doubles& g) {
                   return std::ranges::count_if(g, [](double v) { return v <= -35; }) % 2 == 0 ? 1
                                                                                               : -1;
                 }));
      if (axes.size() > 1) continue;
      ExpectNear(ArgMax(x, axes[0]), Each(groups, [](const Doubles& g) {
                   return std::ranges::max_element(g) - g.begin();
                 }));
      ExpectNear(ArgMin(x, axes[0], kInt32), Each(groups, [](const Doubles& g) {
                   return std::ranges::min_element(g) - g.begin();
                 }));
    }
  }
  const Tensor with_nan = Concat({Random({50000}), Constant({NAN}), Random({999})}, 0);
  ExpectNear(Stack({Max(with_nan), Min(with_nan), Cast(ArgMax(with_nan, 0), kFloat32)}),
             {NAN, NAN, 50000});
}

TEST_P(Kernels, Rows) {
  for (const Shape& shape : {Shape{1001, 10}, Shape{9, 515}, Shape{3, 8192}, Shape{2, 20001}}) {
    for (const DType dtype : {kFloat32, kFloat64, kFloat16}) {
      const Tensor x = Random(shape, dtype, -8, 8);
      const Tensor scale = Random({shape[1]}, dtype);
      const Tensor labels = Random({shape[0]}, kInt64, 0, static_cast<double>(shape[1]));
      const Doubles scales = Values(scale);
      const Doubles classes = Values(labels);
      Doubles softmax, logs, normal, losses, slopes;
      for (const Doubles& row : Groups(x, {1})) {
        const double mean = Total(row) / static_cast<double>(row.size());
        double sum = 0;
        double variance = 0;
        for (const double v : row) {
          sum += std::exp(v);
          variance += (v - mean) * (v - mean) / static_cast<double>(row.size());
        }
        const auto label = static_cast<size_t>(classes[losses.size()]);
        losses.push_back(std::log(sum) - row[label]);
        for (size_t i = 0; i < row.size(); ++i) {
          softmax.push_back(std::exp(row[i]) / sum * 64);
          logs.push_back(row[i] - std::log(sum));
          slopes.push_back(std::exp(row[i]) / sum - (i == label));
          normal.push_back(((row[i] - mean) / std::sqrt(variance + 1e-3) + 1) * scales[i]);
        }
      }
      ExpectNear(Softmax(x) * 64, softmax);
      ExpectNear(LogSoftmax(x), logs);
      ExpectNear(LayerNorm(x, scale, scale, 1e-3), normal);
      const std::vector<Tensor> entropy =
          Execute("SparseSoftmaxCrossEntropyWithLogits", {x, labels});
      ExpectNear(entropy[0], losses);
      ExpectNear(entropy[1], slopes);
    }
  }
}

TEST_P(Kernels, Products) {
  const struct {
    Shape a, b;
  } cases[] = {{{131, 67}, {67, 129}},  {{9, 1025}, {1025, 70}},     {{35, 260}, {260, 123}},
               {{35, 236}, {236, 700}}, {{3, 1, 5, 17}, {2, 17, 7}}, {{4, 33, 8}, {8, 16}},
               {{1, 64}, {64, 64}},     {{2, 1, 77}, {2, 77, 83}},   {{1, 261}, {261, 4101}},
               {{33, 260}, {260, 512}}};
  for (const auto& [left, right] : cases) {
    const Tensor a = Random(left, kInt32);
    const Tensor b = Random(right, kInt32);
    const Doubles x = Values(a);
    const Doubles y = Values(b);
    Doubles want;
    const Shape shape = MatMul(a, b).shape();
    const int rank = shape.rank();
    ForEachIndex(shape, [&](const int64_t* index) {
      Ints i(index, index + rank);
      i[rank - 1] = 0;
      const double* row = &x[Offset(left, i.data(), rank)];
      i[rank - 1] = index[rank - 1];
      i[rank - 2] = 0;
      const double* column = &y[Offset(right, i.data(), rank)];
      want.push_back(0);
      for (int64_t k = 0, size = left[-1], step = right[-1]; k < size; ++k)
        want.back() += row[k] * column[k * step];
    });
    const auto stored = [](const Tensor& t, DType dtype, bool transposed) {
      Ints axes(t.shape().rank());
      std::iota(axes.begin(), axes.end(), 0);
      if (transposed) std::swap(axes.back(), axes[axes.size() - 2]);
      return Cast(Transpose(t, axes), dtype);
    };
    for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16, kInt64}) {
      for (const int flips : {0, 1, 2, 3}) {
        const bool ta = flips & 1;
        const bool tb = flips & 2;
        ExpectNear(MatMul(stored(a, dtype, ta), stored(b, dtype, tb), {ta, tb}), want);
      }
    }
  }
}

TEST_P(Kernels, ProductsKeepFullPrecisionUnlessTf32IsAskedFor) {
  const Tensor x = Fill({256, 256}, 1 + 0x1p-14);
  EXPECT_EQ(Values(MatMul(x, OnesLike(x)))[0], 256 + 0x1p-6);
  EXPECT_NEAR(Values(MatMul(x, OnesLike(x), {.allow_tf32 = true}))[0], 256, 0.1);
  const Tensor ones = Fill({8, 8192}, 1, kBFloat16);
  EXPECT_EQ(Values(MatMul(ones, ones, {.transpose_b = true}))[0], 8192);
}

TEST_P(Kernels, Movement) {
  const std::pair<Shape, Ints> cases[] = {
      {{257, 131}, {1, 0}},      {{3, 65, 70}, {0, 2, 1}}, {{33, 5, 67}, {2, 1, 0}},
      {{17, 19, 24}, {1, 0, 2}}, {{9001, 3}, {1, 0}},      {{4, 5, 6, 9, 8}, {3, 0, 4, 2, 1}}};
  for (const auto& [shape, permutation] : cases) {
    for (const DType dtype : {kUInt8, kFloat16, kFloat32, kInt64}) {
      const Tensor x = Random(shape, dtype, 0, 250);
      const Doubles values = Values(x);
      const int rank = shape.rank();
      const auto expect = [&, &shape = shape](
                              const Tensor& got,
                              const std::function<void(const int64_t*, int64_t*)>& source) {
        Doubles want;
        ForEachIndex(got.shape(), [&](const int64_t* index) {
          int64_t from[Shape::kMaxRank];
          std::copy_n(index, rank, from);
          source(index, from);
          want.push_back(values[Offset(shape, from, rank)]);
        });
        EXPECT_TRUE(IsNear(Values(got), want, 0)) << shape;
      };
      expect(Transpose(x, permutation),
             [&, &order = permutation](const int64_t* index, int64_t* from) {
               for (int axis = 0; axis < rank; ++axis) from[order[axis]] = index[axis];
             });
      expect(Slice(x, Ints(rank, 1), Ints(rank, -1)), [&](const int64_t*, int64_t* from) {
        for (int axis = 0; axis < rank; ++axis) ++from[axis];
      });
      expect(Concat({x, x}, 1), [](const int64_t*, int64_t*) {});  // Offset wraps around.
      const Tensor indices = Random({7}, kInt32, 0, static_cast<double>(shape[1]));
      const Doubles rows = Values(indices);
      expect(Gather(x, indices, 1),
             [&](const int64_t* index, int64_t* from) { from[1] = std::lround(rows[index[1]]); });
      EXPECT_TRUE(Values(Split(Stack({ZerosLike(x), x, OnesLike(x)}, -1), 3, -1)[1]) == values);
      EXPECT_TRUE(Values(Max(BroadcastTo(Reshape(x, {-1, 1}), {shape.num_elements(), 3}), {1})) ==
                  values);
    }
  }
}

TEST_P(Kernels, GatherGradientSumsRepeats) {
  for (const DType dtype : {kFloat32, kFloat16}) {
    const Tensor indices = Random({20001}, kInt32, 0, 300);
    const Tensor dy = Cast(Random({2, 20001, 3}, kInt32), dtype);
    const Attrs attrs = {{"axis", 1}, {"shape", Ints{2, 301, 3}}};
    const Tensor hot = OneHot(indices, 301);
    ExpectNear(Execute("GatherGrad", {dy, indices}, attrs)[0],
               Values(MatMul(hot, Cast(dy, kFloat32), {.transpose_a = true})));
  }
}

TEST_P(Kernels, AddNAndRange) {
  for (const int count : {1, 3, 70}) {
    const Tensor x = Range(0, 10007, 1, kFloat32);
    Doubles want(10007);
    for (int i = 0; i < 10007; ++i) want[i] = i * count;
    ExpectNear(AddN(std::vector(count, x)), want);
  }
  const Tensor one = Fill({9}, 1, kBFloat16);
  EXPECT_EQ(Values(AddN(std::vector(512, one))), Doubles(9, 512));
}

TEST_P(Kernels, WorkBeyond2To31Elements) {
  if (kSanitized) GTEST_SKIP() << "A sanitizer's shadow memory would not fit.";
  constexpr int64_t kRows = (int64_t{1} << 15) + 1;
  constexpr int64_t kColumns = int64_t{1} << 16;
  Tensor x = BroadcastTo(Cast(Equal(Range(0, kColumns), kColumns - 2), kUInt8), {kRows, kColumns});
  x = std::move(x) * ExpandDims(Cast(Range(0, kRows) >= kRows - 1, kUInt8), 1);
  EXPECT_EQ(Values(Sum(x)), Doubles{1});
  EXPECT_EQ(Values(Slice(x, {kRows - 1, kColumns - 3}, {1, 3})), (Doubles{0, 1, 0}));
  EXPECT_EQ(Values(Gather(Reshape(x, {-1}), Constant(kRows * kColumns - 2))), Doubles{1});
  if (on_card()) {
    EXPECT_EQ(Values(ArgMax(Reshape(Transpose(x), {-1}), 0)), Doubles{kRows * (kColumns - 1) - 1});
  }
}

}  // namespace
}  // namespace tessera
