// One matrix product on the calling thread. The kernels share the work among threads themselves.
#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace tessera::internal::cpu {

// A row-major matrix, or the transpose of one.
template <typename T>
struct Matrix {
  // The part whose first element is at this row and column, as they are after any transposing.
  Matrix From(int64_t row, int64_t column) const {
    return {data + (transposed ? column * pitch + row : row * pitch + column), pitch, transposed};
  }

  T* data;
  int64_t pitch;  // The elements from one stored row to the next.
  bool transposed = false;
};

// c[m,n] = a[m,k] b[k,n], where no size is 0 and c is not transposed.
template <typename F>
struct Gemm {
  int64_t m, n, k;
  Matrix<const F> a;
  Matrix<const F> b;
  Matrix<F> c;
  bool adds_to_c = false;
};

// Uses oneDNN. The caller must have called LoadOneDnn.
absl::Status Multiply(const Gemm<float>& gemm);
// Uses Eigen, since oneDNN has no float64 on a CPU.
absl::Status Multiply(const Gemm<double>& gemm);

}  // namespace tessera::internal::cpu
