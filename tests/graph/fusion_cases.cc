#include "tessera/tests/graph/fusion_cases.h"

#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "tessera/autodiff/tracer.h"

namespace tessera::internal {
namespace {

constexpr DType kHalf = DType::kFloat16;
constexpr DType kBrain = DType::kBFloat16;
constexpr DType kFloat = DType::kFloat32;

Tensor Dense(const Tensor& x, CaseWeights& w, int name, int64_t columns) {
  const int64_t depth = x.shape()[-1];
  return MatMul(x, w(name, {depth, columns}, 1 / std::sqrt(depth))) + w(name, {columns});
}

Tensor Normed(const Tensor& x, CaseWeights& w) {
  return LayerNorm(x, w(50, {x.shape()[-1]}), w(51, {x.shape()[-1]}), 1e-5);
}

Tensor Heads(const Tensor& x, int64_t width) {
  return Transpose(Reshape(x, {x.shape()[0], x.shape()[1], -1, width}), {0, 2, 1, 3});
}

Tensor SideBySide(const Tensor& heads) {
  return Reshape(Transpose(heads, {0, 2, 1, 3}), {heads.shape()[0], heads.shape()[2], -1});
}

// As an exporter spells it out.
Tensor EncoderLayer(const Tensor& x, CaseWeights& w) {
  const int64_t width = x.shape()[-1];
  const Tensor q = Heads(Dense(x, w, 1, width), 32);
  const Tensor k = Heads(Dense(x, w, 2, width), 32);
  const Tensor v = Heads(Dense(x, w, 3, width), 32);
  const Tensor mask = w(4, {x.shape()[0], 1, 1, x.shape()[1]});
  const Tensor scores = MatMul(q * 0.25, Transpose(k, {0, 1, 3, 2}) * 0.5) + mask;
  const Tensor y = Normed(x + Dense(SideBySide(MatMul(Softmax(scores), v)), w, 5, width), w);
  const Tensor h = Dense(y, w, 6, 2 * width);
  return Normed(y + Dense(h * (Erf(h * 0.75) + 1) * 0.5, w, 7, width), w);
}

// With grouped heads, rotary embeddings and a cache.
Tensor DecoderStep(const Tensor& x, CaseWeights& w) {
  const int64_t batch = x.shape()[0];
  const Tensor all = Heads(Dense(RmsNorm(x, w(1, {x.shape()[-1]})), w, 2, int64_t{8} * 48), 48);
  const auto heads = [&](int64_t first, int64_t count) {
    return Slice(all, {0, first, 0, 0}, {-1, count, -1, -1});
  };
  const auto turned = [&](const Tensor& t) {
    return RotaryEmbedding(t, w(3, {24}, 0.5), w(4, {24}, 0.5));
  };
  const Tensor at = w.Integers({0, 0, 290, 0});
  const Tensor keys = UpdateSlice(w(5, {batch, 2, 300, 48}), turned(heads(4, 2)), at);
  const Tensor values = UpdateSlice(w(6, {batch, 2, 300, 48}), heads(6, 2), at);
  const Tensor attended =
      Attention(turned(heads(0, 4)), keys, values,
                {.causal = true, .key_length = w.Integers({290 + x.shape()[1]})});
  const Tensor y = x + Dense(SideBySide(attended), w, 7, x.shape()[-1]);
  return y + Dense(Gelu(Dense(Normed(y, w), w, 8, 3336)), w, 9, x.shape()[-1]);
}

Tensor Convolved(const Tensor& x, CaseWeights& w, int name, int64_t channels, int64_t taps,
                 int64_t stride = 1) {
  const int64_t given = x.shape()[1];
  const Tensor filter = w(name, {channels, given, taps, taps}, 1 / std::sqrt(given * taps * taps));
  return Conv(x, filter, {.strides = {stride}, .padding = {taps / 2}, .channels_first = true}) +
         w(name, {channels, 1, 1});
}

Tensor ResidualNetwork(const Tensor& x, CaseWeights& w) {
  const Tensor stem = MaxPool(Relu(Convolved(x, w, 1, 24, 7, 2)), {3},
                              {.strides = {2}, .padding = {1}, .channels_first = true});
  const Tensor inner = Relu(Convolved(Relu(Convolved(stem, w, 2, 136, 1)), w, 3, 16, 3, 2));
  const Tensor sum = Relu(Convolved(inner, w, 4, 200, 1) + Convolved(stem, w, 5, 200, 1, 2));
  return Dense(Reshape(Mean(sum, {2, 3}, true), {-1, 200}), w, 6, 10);
}

Tensor LopsidedConvolution(const Tensor& x, CaseWeights& w) {
  const ConvOptions options = {
      .strides = {1, 3}, .padding = {2, 0, 1, 4}, .dilations = {2, 1}, .channels_first = true};
  return Tanh(Conv(x, w(1, {40, 72, 2, 3}, 0.05), options));
}

Tensor MaskedAttention(const Tensor& x, CaseWeights& w) {
  const Tensor is_seen = w(1, {1, 1, x.shape()[2], 150}) > -0.5;
  return Attention(x, w(2, {2, 1, 150, 80}), w(3, {2, 1, 150, 16}),
                   {.causal = true, .mask = is_seen, .key_length = w.Integers({149, 30})});
}

Tensor EveryTransposition(const Tensor& x, CaseWeights& w) {
  const Tensor hidden = Relu(Dense(x, w, 1, 3));
  const Tensor wide = MatMul(hidden, w(2, {44, 3}), {.transpose_b = true});
  const Tensor square = MatMul(wide, Tanh(x), {.transpose_a = true});
  return MatMul(w(3, {44, 9}), Transpose(square) * 0.125, {true, true}) - Sum(x, {0});
}

Tensor EveryElementwiseOp(const Tensor& x, CaseWeights& w) {
  const Tensor y = w(1, {x.shape()[-1]});
  const Tensor unit = Tanh(x) * 0.875;
  const Tensor count = Cast(x * 8, DType::kInt32);
  Tensor sum =
      Cast(Abs(count) * Sign(count) + Cast(Cast(y, DType::kUInt8), DType::kInt32), x.dtype());
  for (const auto op :
       {Neg,  Square, Exp,  Sigmoid, Erf,   Gelu,  Relu,  Sin,   Cos,      Tan, Asin,
        Acos, Atan,   Sinh, Cosh,    Asinh, Atanh, Log1p, Expm1, Softplus, Elu}) {
    sum = sum + op(unit);
  }
  for (const auto op : {Sqrt, Rsqrt, Log, Acosh}) sum = sum + op(Abs(x) + 1);
  for (const auto op : {Floor, Ceil, Round}) sum = sum + op(x);
  for (const auto op :
       {Div, FloorMod, Pow, Maximum, Minimum, SquaredDifference, Atan2, TruncateMod}) {
    sum = sum + op(Abs(x) + 0.5, Abs(y) + 0.5);
  }
  const Tensor is_odd = LogicalOr(IsNan(x), LogicalAnd(IsInf(y), NotEqual(x, y)));
  return Select(LogicalAnd(IsFinite(x), LogicalNot(is_odd)), sum + FloorDiv(x, 0.5), 0);
}

// Each step keeps the shape, and about the size of the elements.
Tensor RandomStep(const Tensor& a, const Tensor& b, CaseWeights& w, std::minstd_rand& random) {
  const Shape shape = a.shape();
  const Ints dims = {shape[0], shape[1], shape[2]};
  const auto axis = static_cast<int>(random() % 3);
  const auto name = static_cast<int>(random() % 3);
  Ints begin = {0, 0, 0};
  begin[axis] = static_cast<int64_t>(random()) % shape[axis];
  const std::function<Tensor()> choices[] = {
      [&] { return (a + b) * 0.5; },
      [&] { return Tanh(a * w(name, {shape[1], 1})) - b; },
      [&] { return Maximum(a, Cast(Cast(b, DType::kFloat64) * 0.75, a.dtype())); },
      [&] { return Reshape(Transpose(a, {name, (name + 2) % 3, (name + 1) % 3}), dims); },
      [&] { return Slice(Concat({a, b}, axis), begin, dims); },
      [&] {
        return Reverse(a, {axis}) + BroadcastTo(Slice(b, {0, begin[1], 0}, {-1, 1, -1}), shape);
      },
      [&] { return Split(Reshape(Stack({a, b}, axis), {shape[0], shape[1], -1}), 2, 2)[name % 2]; },
      [&] { return a - Mean(b, {axis}, true); },
      [&] { return a * Sigmoid(Max(a, {axis, (axis + 1) % 3}, true)); },
      [&] { return Softmax(a) * 4 + b; },
      [&] { return Normed(a, w); },
      [&] { return RmsNorm(a + b, w(name, {shape[2]})); },
      [&] { return Dense(a, w, name, shape[2]); },
      [&] {
        return UpdateSlice(a, Slice(b, {0, 0, 0}, {1, 1, -1}), w.Integers({0, shape[1] - 1, 0}));
      }};
  return choices[random() % std::size(choices)]();
}

double RelativeError(const Doubles& got, const Doubles& wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(got.at(i) - wanted[i], 2);
    size += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace

Tensor CaseWeights::operator()(int name, const Shape& shape, double scale) {
  Tensor& made = made_[absl::StrCat(name, shape.ToString())];
  if (made.is_null()) {
    const Tensor drawn = Generator(name + 100).Normal(shape) * scale;
    made = Cast(Cast(Cast(drawn, kBrain), kHalf), dtype_);
  }
  return made;
}

Tensor CaseWeights::Integers(const std::vector<int64_t>& values) {
  Tensor& made = made_[testing::PrintToString(values)];
  if (made.is_null()) made = Constant(values);
  return made;
}

std::vector<FusionCase> LayerCases() {
  const auto causal = [](const Tensor& x, CaseWeights&) {
    return Attention(x, x, x, {.causal = true});
  };
  const auto stored = [](const Tensor& x, CaseWeights& w) {
    const Tensor chunk = Transpose(Attention(x, x, x), {0, 2, 1, 3});
    return UpdateSlice(w(1, {1, 40, 2, 64}), chunk, w.Integers({0, 16, 0, 0}));
  };
  const auto deep = [](const Tensor& x, CaseWeights& w) { return Relu(Dense(x, w, 1, 16)); };
  const auto wide = [](const Tensor& x, CaseWeights& w) { return Relu(Dense(x, w, 1, 376)); };
  const auto long_rows = [](const Tensor& x, CaseWeights& w) {
    return Softmax(Normed(x, w)) * 100;
  };
  const auto library = [](const Tensor& x, CaseWeights& w) { return x + Dense(x, w, 1, 1032); };
  return {{"Encoder", kBrain, {2, 70, 64}, 7, EncoderLayer},
          {"DecoderOfOneToken", kBrain, {1, 1, 200}, 8, DecoderStep},
          {"DecoderOfTwoTokens", kFloat, {2, 2, 200}, 8, DecoderStep},
          {"DecoderOfAPrompt", kHalf, {1, 10, 200}, 11, DecoderStep},
          {"ResidualNetwork", kBrain, {2, 3, 37, 30}, 10, ResidualNetwork},
          {"LopsidedConvolution", kHalf, {3, 72, 13, 21}, 3, LopsidedConvolution},
          {"MaskedAttention", kHalf, {2, 2, 70, 80}, 2, MaskedAttention},
          {"MaskedAttentionOfFewQueries", kFloat, {2, 2, 3, 80}, 2, MaskedAttention},
          {"CausalAttention", kBrain, {1, 2, 200, 64}, 1, causal},
          {"AttentionIntoABuffer", kBrain, {1, 2, 16, 64}, 3, stored},
          {"DeepProduct", kHalf, {30, 6000}, 1, deep},
          {"WideProduct", kBrain, {300, 200}, 1, wide},
          {"LibraryProduct", kFloat, {24, 1032}, 1, library},
          {"EveryTransposition", kFloat, {50, 70}, 7, EveryTransposition},
          {"LongRows", kFloat, {3, 5000}, 1, long_rows},
          {"EveryElementwiseOp", kFloat, {5, 7}, 1, EveryElementwiseOp}};
}

FusionCase RandomCase(unsigned seed) {
  const Shape shapes[] = {{3, 5, 7}, {2, 24, 40}, {1, 2, 264}, {70, 6, 4}, {4, 150, 120}};
  const DType dtypes[] = {kBrain, kFloat, kHalf, kFloat, kBrain, kFloat, DType::kFloat64};
  const auto body = [seed](const Tensor& x, CaseWeights& w) {
    std::minstd_rand random(seed + 1);
    random.discard(3);
    std::vector<Tensor> values = {x};
    for (int step = 0; step < 8; ++step) {
      const Tensor other = values[random() % values.size()];
      values.push_back(RandomStep(values.back(), other, w, random));
    }
    return values.back();
  };
  return {absl::StrCat("Random", seed), dtypes[seed % std::size(dtypes)],
          shapes[seed % std::size(shapes)], 0, body};
}

Graph TraceOf(const CaseBody& body, const Tensor& x) {
  Tracer tracer;
  const Tensor result = body(tracer.AddArgument(x));
  Tensor failed;
  return std::move(tracer.Finish({result}, failed)->graph);
}

void ExpectNoWorseThanEager(const FusionCase& each,
                            const std::function<Tensor(const CaseBody&, const Tensor&)>& run) {
  SCOPED_TRACE(each.name);
  CaseWeights exact(DType::kFloat64);
  CaseWeights weights(each.dtype);
  const Doubles wanted = Values(each.body(exact(0, each.shape), exact));
  const CaseBody body = [&](const Tensor& x) { return each.body(x, weights); };
  const Tensor x = weights(0, each.shape);
  const double eager = RelativeError(Values(body(x)), wanted);
  // Sums in another order round otherwise, which in so small a sample may be either way.
  const double slack = each.dtype == DType::kFloat64 ? 1e-14 : 1e-7;
  EXPECT_LE(RelativeError(Values(run(body, x)), wanted), 1.25 * eager + slack);
}

}  // namespace tessera::internal
