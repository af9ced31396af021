// The ops, with TensorFlow's semantics. docs/ops.md lists their dtypes and gradients.
//
// An op returns at once. A wrong shape, dtype or axis gives a failed tensor, and so does a failed
// input. A negative axis counts from the end. Ops without a tensor argument need a DeviceScope.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "tessera/ops/operand.h"
#include "tessera/runtime/attrs.h"
#include "tessera/runtime/op_def.h"
#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
namespace tessera {

// Elementwise, with NumPy's broadcasting. Tensors must agree in dtype.
Tensor Neg(Operand x);
Tensor Abs(Operand x);
Tensor Square(Operand x);
Tensor Sqrt(Operand x);
Tensor Rsqrt(Operand x);
Tensor Exp(Operand x);
Tensor Log(Operand x);
Tensor Tanh(Operand x);
Tensor Sigmoid(Operand x);
Tensor Erf(Operand x);
Tensor Gelu(Operand x);  // The exact form, with erf.
Tensor Relu(Operand x);
Tensor IsFinite(Operand x);
Tensor LogicalNot(Operand x);
// A cast from a floating type to a signed integer rounds toward zero, saturates, and turns NaN into
// 0. A cast to uint8 goes through int32. A cast between integer types wraps.
Tensor Cast(const Tensor& x, DType dtype);

Tensor Add(Operand a, Operand b);
Tensor Sub(Operand a, Operand b);
Tensor Mul(Operand a, Operand b);
Tensor Div(Operand a, Operand b);  // Floating types only.
Tensor FloorDiv(Operand a, Operand b);
Tensor FloorMod(Operand a, Operand b);
Tensor Pow(Operand a, Operand b);
Tensor Maximum(Operand a, Operand b);
Tensor Minimum(Operand a, Operand b);
Tensor SquaredDifference(Operand a, Operand b);
Tensor Equal(Operand a, Operand b);
Tensor NotEqual(Operand a, Operand b);
Tensor Less(Operand a, Operand b);
Tensor LessEqual(Operand a, Operand b);
Tensor Greater(Operand a, Operand b);
Tensor GreaterEqual(Operand a, Operand b);
Tensor LogicalAnd(Operand a, Operand b);
Tensor LogicalOr(Operand a, Operand b);
Tensor Select(Operand condition, Operand if_true, Operand if_false);
Tensor BiasAdd(const Tensor& x, const Tensor& bias);
Tensor AddN(absl::Span<const Tensor> terms);

inline Tensor operator-(Operand x) { return Neg(std::move(x)); }
Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);

// Reductions, over all axes or over those given.
Tensor Sum(const Tensor& x);
Tensor Sum(const Tensor& x, const Ints& axes, bool keep_dims = false);
Tensor Mean(const Tensor& x);
Tensor Mean(const Tensor& x, const Ints& axes, bool keep_dims = false);
Tensor Prod(const Tensor& x);
Tensor Prod(const Tensor& x, const Ints& axes, bool keep_dims = false);
Tensor Max(const Tensor& x);
Tensor Max(const Tensor& x, const Ints& axes, bool keep_dims = false);
Tensor Min(const Tensor& x);
Tensor Min(const Tensor& x, const Ints& axes, bool keep_dims = false);
Tensor ArgMax(const Tensor& x, int64_t axis, DType output_type = DType::kInt64);
Tensor ArgMin(const Tensor& x, int64_t axis, DType output_type = DType::kInt64);

struct MatMulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  // Lets a GPU round float32 operands to 10 bits of mantissa, for speed.
  bool allow_tf32 = false;
};
// Multiplies matrices, or stacks of matrices whose leading axes broadcast.
Tensor MatMul(const Tensor& a, const Tensor& b, const MatMulOptions& options = {});

// Along the last axis.
Tensor Softmax(const Tensor& logits);
Tensor LogSoftmax(const Tensor& logits);
Tensor LayerNorm(const Tensor& x, const Tensor& scale, const Tensor& offset, double epsilon = 1e-5);
// The loss of each row of [batch, classes] logits, given each row's class.
Tensor SparseSoftmaxCrossEntropy(const Tensor& logits, const Tensor& labels);

// These share their input's storage.
Tensor Identity(const Tensor& x);
Tensor StopGradient(const Tensor& x);
Tensor Reshape(const Tensor& x, const Ints& dims);  // One dimension may be -1.
Tensor ExpandDims(const Tensor& x, int64_t axis);
Tensor Squeeze(const Tensor& x, const Ints& axes = {});  // By default, every axis of size 1.

Tensor Transpose(const Tensor& x);  // Reverses the axes.
Tensor Transpose(const Tensor& x, const Ints& permutation);
Tensor BroadcastTo(const Tensor& x, const Shape& shape);
Tensor Slice(const Tensor& x, const Ints& begin, const Ints& size);  // A size of -1 takes the rest.
Tensor Concat(absl::Span<const Tensor> parts, int64_t axis);
Tensor Stack(absl::Span<const Tensor> parts, int64_t axis = 0);
std::vector<Tensor> Split(const Tensor& x, int64_t count, int64_t axis);
Tensor Gather(const Tensor& table, const Tensor& indices, int64_t axis = 0);
Tensor OneHot(const Tensor& indices, int64_t depth, DType dtype = DType::kFloat32);

Tensor Fill(const Shape& shape, Scalar value, DType dtype = DType::kFloat32);
Tensor ZerosLike(const Tensor& x);
Tensor OnesLike(const Tensor& x);
Tensor Range(Scalar start, Scalar limit, Scalar delta = 1, DType dtype = DType::kInt32);

// Pure functions of `key`, an int64 pair of a seed and a counter, with the same bits on every
// device. A Generator keeps a key and advances it.
Tensor RandomUniform(const Tensor& key, const Shape& shape, DType dtype = DType::kFloat32);
Tensor RandomNormal(const Tensor& key, const Shape& shape, DType dtype = DType::kFloat32);
Tensor RandomPermutation(const Tensor& key, int64_t count, DType dtype = DType::kInt64);

// Runs an op by TensorFlow's name, with inputs and attrs as in tf.raw_ops. Blocks on inputs that
// give shapes or axes, because their values are read on the host. On failure, every output is a
// failed tensor; there is always at least one output.
std::vector<Tensor> Execute(std::string_view op, absl::Span<const Tensor> inputs,
                            const Attrs& attrs = {});
// Makes an op available to Execute in the whole process. `op` is not copied, and must live as long
// as the process. If tessera has a built-in op of the same name that its first release did not
// have, `op` replaces that op.
absl::Status RegisterOp(const OpDef& op);
// Sorted by name.
std::vector<const OpDef*> ListOps();

}  // namespace tessera
#pragma GCC visibility pop
