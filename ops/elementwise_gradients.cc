#include <numbers>

#include "tessera/ops/families.h"
#include "tessera/ops/kernels/elementwise.h"

namespace tessera::internal {
namespace {

using Context = const GradientContext&;

const Tensor& X(Context c) { return c.inputs[0]; }
const Tensor& Y(Context c) { return c.outputs[0]; }
const Tensor& A(Context c) { return c.inputs[c.inputs.size() - 2]; }
const Tensor& B(Context c) { return c.inputs.back(); }

// Computes the gradients of the last two inputs where they are needed, and undoes broadcasting.
template <typename OfA, typename OfB>
Gradients OfBoth(Context c, const OfA& of_a, const OfB& of_b) {
  Gradients gradients(c.inputs.size());
  const size_t a = c.inputs.size() - 2;
  if (c.needed[a]) gradients[a] = SumToShape(of_a(), A(c).shape());
  if (c.needed[a + 1]) gradients[a + 1] = SumToShape(of_b(), B(c).shape());
  return gradients;
}

Gradients Chosen(Context c, const Tensor& takes_a) {
  return OfBoth(
      c, [&] { return Select(takes_a, c.dy(), 0); }, [&] { return Select(takes_a, 0, c.dy()); });
}

}  // namespace

Gradients NegOp::Gradient(Context c) { return {-c.dy()}; }
Gradients AbsOp::Gradient(Context c) { return {ReluGrad(X(c), c.dy()) - ReluGrad(-X(c), c.dy())}; }
Gradients SquareOp::Gradient(Context c) { return {X(c) * 2 * c.dy()}; }
Gradients SqrtOp::Gradient(Context c) { return {SqrtGrad(Y(c), c.dy())}; }
Gradients RsqrtOp::Gradient(Context c) { return {RsqrtGrad(Y(c), c.dy())}; }
Gradients ExpOp::Gradient(Context c) { return {c.dy() * Y(c)}; }
Gradients LogOp::Gradient(Context c) { return {c.dy() / X(c)}; }
Gradients TanhOp::Gradient(Context c) { return {(1 - Square(Y(c))) * c.dy()}; }
Gradients SigmoidOp::Gradient(Context c) { return {(1 - Y(c)) * Y(c) * c.dy()}; }
Gradients ErfOp::Gradient(Context c) { return {Exp(-Square(X(c))) * M_2_SQRTPI * c.dy()}; }
Gradients ReluOp::Gradient(Context c) { return {ReluGrad(Y(c), c.dy())}; }

Gradients GeluOp::Gradient(Context c) {
  Tensor density = Exp(Square(X(c)) * -0.5) * (std::numbers::inv_sqrtpi * M_SQRT1_2);
  return {((Erf(X(c) * M_SQRT1_2) + 1) * 0.5 + std::move(density) * X(c)) * c.dy()};
}

Gradients AddOp::Gradient(Context c) {
  return OfBoth(c, [&] { return c.dy(); }, [&] { return c.dy(); });
}

Gradients SubOp::Gradient(Context c) {
  return OfBoth(c, [&] { return c.dy(); }, [&] { return -c.dy(); });
}

Gradients MulOp::Gradient(Context c) {
  return OfBoth(c, [&] { return c.dy() * B(c); }, [&] { return c.dy() * A(c); });
}

Gradients DivOp::Gradient(Context c) {
  return OfBoth(c, [&] { return c.dy() / B(c); }, [&] { return -(Y(c) / B(c)) * c.dy(); });
}

Gradients FloorModOp::Gradient(Context c) {
  return OfBoth(c, [&] { return c.dy(); }, [&] { return -FloorDiv(A(c), B(c)) * c.dy(); });
}

Gradients PowOp::Gradient(Context c) {
  // As in TensorFlow, a base that has no logarithm gives the power no gradient.
  return OfBoth(
      c, [&] { return c.dy() * B(c) * Pow(A(c), B(c) - 1); },
      [&] { return c.dy() * Y(c) * Log(Select(A(c) > 0, A(c), 1)); });
}

Gradients MaximumOp::Gradient(Context c) { return Chosen(c, A(c) >= B(c)); }
Gradients MinimumOp::Gradient(Context c) { return Chosen(c, A(c) <= B(c)); }
Gradients SelectOp::Gradient(Context c) { return Chosen(c, c.inputs[0]); }

Gradients SquaredDifferenceOp::Gradient(Context c) {
  const Tensor of_a = (A(c) - B(c)) * 2 * c.dy();
  return OfBoth(c, [&] { return Tensor(of_a); }, [&] { return -of_a; });
}

Gradients ReluGradOp::Gradient(Context c) {
  return OfBoth(c, [&] { return ZerosLike(c.dy()); }, [&] { return ReluGrad(A(c), c.dy()); });
}

Gradients SqrtGradOp::Gradient(Context c) {
  return OfBoth(c, [&] { return -(c.dy() / A(c)) * Y(c); }, [&] { return SqrtGrad(A(c), c.dy()); });
}

Gradients RsqrtGradOp::Gradient(Context c) {
  return OfBoth(
      c, [&] { return Square(A(c)) * -1.5 * B(c) * c.dy(); },
      [&] { return RsqrtGrad(A(c), c.dy()); });
}

}  // namespace tessera::internal
