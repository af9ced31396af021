#include "tessera/ops/generators/lowering.h"

#include <array>
#include <cmath>

#include "tessera/ops/generators/exact_lowering.h"

namespace tessera::internal::hlo {
namespace {

// These functions mirror those of random.h. Philox's 32-bit words are held in uint64 values, and
// masked with this constant.
constexpr int64_t kLowWord = 0xFFFFFFFF;

struct Key {
  Value seed;
  Value stream;
};

using Words = std::array<Value, 4>;

Words PhiloxWords(const Key& key, const Value& index) {
  Words x = {index & kLowWord, ShiftRight(index, 32), key.stream & kLowWord,
             ShiftRight(key.stream, 32)};
  Value key0 = key.seed & kLowWord;
  Value key1 = ShiftRight(key.seed, 32);
  for (int round = 0; round < 10; ++round) {
    const Value p0 = x[0] * 0xD2511F53;
    const Value p1 = x[2] * 0xCD9E8D57;
    x = {ShiftRight(p1, 32) ^ x[1] ^ key0, p1 & kLowWord, ShiftRight(p0, 32) ^ x[3] ^ key1,
         p0 & kLowWord};
    key0 = (key0 + 0x9E3779B9) & kLowWord;
    key1 = (key1 + 0xBB67AE85) & kLowWord;
  }
  return x;
}

// A float64 in [0, 1), with as many bits as `type` holds.
Value Uniform(const Words& words, size_t half, Type type) {
  const int digits = type.bits == 64 ? 53 : type.bits == 32 ? 24 : type.is_bfloat ? 8 : 11;
  const Value bits = ShiftLeft(words[2 * half], 32) | words[2 * half + 1];
  return Convert(ShiftRight(bits, 64 - digits), DType::kFloat64) * std::ldexp(1, -digits);
}

// Must round exactly as PortableLog in random.h does.
Value Logarithm(const Value& x, const ExactArithmetic& f) {
  constexpr int kMantissaBits = 52;
  constexpr int64_t kExponentOfHalf = 1022;
  const Value exponent = ShiftRight(Bitcast(x, DType::kInt64), kMantissaBits) - kExponentOfHalf;
  const Value fraction =
      Bitcast(Bitcast(x, DType::kInt64) - ShiftLeft(exponent, kMantissaBits), DType::kFloat64);
  const Value is_small = fraction < f.Constant(M_SQRT1_2);
  const Value mantissa = Select(is_small, fraction + fraction, fraction);
  const Value one = f.Constant(1);
  const Value z = f.Round(f.Round(mantissa - one) / f.Round(mantissa + one));
  const Value square = f.Multiply(z, z);
  std::vector<double> coefficients;
  for (int k = f.is_double() ? 21 : 9; k > 0; k -= 2) coefficients.push_back(2.0 / k);
  const Value series = f.Fold(0, coefficients, z, [&](const Value& sum, const Value& coefficient) {
    return f.MultiplyAdd(sum, square, coefficient);
  });
  const Value doublings = Convert(Select(is_small, exponent - 1, exponent), DType::kFloat64);
  return f.MultiplyAdd(doublings, f.Constant(M_LN2), f.Multiply(series, z));
}

// Must round exactly as PortableSin in random.h does.
Value Sine(const Value& x, const ExactArithmetic& f) {
  const Value square = f.Multiply(x, x);
  std::vector<double> coefficients;
  for (int k = f.is_double() ? 21 : 13; k > 1; k -= 2) coefficients.push_back(-1.0 / (k * (k - 1)));
  const Value series = f.Fold(1, coefficients, x, [&](const Value& sum, const Value& coefficient) {
    return f.MultiplyAdd(f.Multiply(sum, square), coefficient, f.Constant(1));
  });
  return f.Multiply(series, x);
}

Value Normal(const Words& words, Type type) {
  const ExactArithmetic f(*words[0].builder, type);
  const Value logarithm = Logarithm(f.Constant(1) - Uniform(words, 0, type), f);
  const Value radius = f.Round(Sqrt(f.Multiply(f.Constant(-2), logarithm)));
  const Value angle = f.Multiply(Uniform(words, 1, type) - f.Constant(0.5), f.Constant(M_PI));
  return Convert(f.Multiply(radius, Sine(angle, f)), type);
}

Value FeistelNetwork(const Key& key, const Value& index, int half) {
  const int64_t mask = (int64_t{1} << half) - 1;
  const auto is_unfinished = [](const Values& state) { return state[0] < 8; };
  const auto mix = [&](const Values& state) -> Values {
    const Value& round = state[0];
    const Value& right = state[2];
    const Value noise = PhiloxWords(key, ShiftLeft(round, 32) | right)[0];
    return {round + 1, right, (state[1] + noise) & mask};
  };
  const Values last =
      While({ScalarLike(index, 0), ShiftRight(index, half), index & mask}, is_unfinished, mix);
  return ShiftLeft(last[1], half) | last[2];
}

Value Permutation(const Key& key, const Value& positions) {
  const int64_t count = positions.size();
  int half = 3;
  while ((int64_t{1} << 2 * half) < count) ++half;
  // The state is the indices, and which of them must go through the network once more.
  const auto is_unfinished = [](const Values& state) {
    return Reshape(Reduce(state[1], false, {0}, AnyOf), {});
  };
  const auto advance = [&](const Values& state) -> Values {
    const Value index = Select(state[1], FeistelNetwork(key, state[0], half), state[0]);
    return {index, index >= count};
  };
  return While({positions, positions < count}, is_unfinished, advance)[0];
}

}  // namespace

Value LowerRange(const LoweringContext& context, const RangeParams& range) {
  const TensorType output = context.output();
  const Type type = output.type.is_floating() ? DType::kFloat64 : DType::kInt64;
  const auto term = [](auto number) { return Term(number); };
  const Value values =
      Iota(context.builder(), {type, output.dims}, 0) * std::visit(term, range.delta) +
      std::visit(term, range.start);
  return output.type.bits == 16 ? Convert(values, DType::kFloat32) : values;
}

Value LowerRandom(const LoweringContext& context, Distribution distribution) {
  const Value both = Bitcast(context.input(0), kUInt64);
  const Key key = {Reshape(SliceAxis(both, 0, 0, 1), {}), Reshape(SliceAxis(both, 0, 1, 1), {})};
  const TensorType output = context.output();
  const Value positions = Iota(context.builder(), {kUInt64, {output.size()}}, 0);
  if (distribution == Distribution::kPermutation) return Permutation(key, positions);
  const Words words = PhiloxWords(key, positions);
  if (distribution == Distribution::kUniform) return Uniform(words, 0, output.type);
  return Normal(words, output.type.bits == 64 ? DType::kFloat64 : DType::kFloat32);
}

}  // namespace tessera::internal::hlo
