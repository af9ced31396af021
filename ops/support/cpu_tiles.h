// Converts tiles of a float16 or bfloat16 matrix to and from float32, in which the CPU multiplies.
#pragma once

#include "tessera/ops/elementwise/cast.h"
#include "tessera/ops/libraries/gemm.h"

namespace tessera::internal::cpu {

template <typename From, typename To>
void ConvertRows(const From* from, int64_t from_pitch, To* to, int64_t to_pitch, int64_t rows,
                 int64_t columns) {
  const MapLoop convert = LoopFor<CastOp<To>>(*kDTypeOf<From>);
  for (int64_t row = 0; row < rows; ++row) {
    const void* const input = from + row * from_pitch;
    convert(&input, to + row * to_pitch, columns, {});
  }
}

// Returns the top-left `rows` x `columns` tile of `matrix` in its compute type. A half type is
// converted into `buffer`; any other type is used in place.
template <typename T>
Matrix<const ComputeType<T>> WideTile(const Matrix<const T>& matrix, int64_t rows, int64_t columns,
                                      ComputeType<T>* buffer) {
  if constexpr (kIsHalf<T>) {
    if (matrix.transposed) std::swap(rows, columns);
    ConvertRows(matrix.data, matrix.pitch, buffer, columns, rows, columns);
    return {buffer, columns, matrix.transposed};
  } else {
    return matrix;
  }
}

}  // namespace tessera::internal::cpu
