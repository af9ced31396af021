#include "tessera/ops/matmul/lowering.h"

#include <algorithm>

namespace tessera::internal::hlo {
namespace {

// Broadcasts `matrices` to the batch axes of `result`.
Value Batched(const Value& matrices, const TensorType& result) {
  Ints dims = result.dims;
  std::copy_n(matrices.dims.rbegin(), 2, dims.rbegin());
  return BroadcastTo(matrices, dims);
}

}  // namespace

Value LowerProduct(const LoweringContext& context, const ProductParams& params) {
  const TensorType result = context.output();
  // Not every plug-in multiplies 8-bit integers, so use int32. The low 8 bits of the result are the
  // same.
  const Type type = result.type.bits == 8 ? DType::kInt32 : result.type;
  const Value a = Batched(Convert(context.input(0), type), result);
  const Value b = Convert(context.input(1), type);
  return Dot(a, b.rank() == 2 ? b : Batched(b, result), type,
             {params.transpose_a, params.transpose_b, params.allow_tf32});
}

}  // namespace tessera::internal::hlo
