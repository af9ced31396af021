// The geometry of MatMul and BatchMatMulV2.
#pragma once

#include <memory>

#include "tessera/ops/support/targets.h"
#include "tessera/ops/support/walk.h"

namespace tessera::internal {

struct ProductParams {
  bool transpose_a = false;
  bool transpose_b = false;
  bool allow_tf32 = false;
};

// c[m,n] = a[m,k] b[k,n] for each element of `batch`.
struct Product {
  // Requires that the output is not empty.
  Product(const ProductParams& params, const KernelContext& context);

  // The lengths of the stored rows.
  TESSERA_HOST_DEVICE int64_t lda() const { return transpose_a ? m : k; }
  TESSERA_HOST_DEVICE int64_t ldb() const { return transpose_b ? k : n; }
  // Whether a BLAS can compute the product: the dtype is floating, k > 0, and the sizes fit an int.
  bool SuitsBlas(DType dtype) const;

  bool transpose_a;
  bool transpose_b;
  int64_t m;
  int64_t n;
  int64_t k;
  // Collapsed. Its strides count whole matrices of a and of b.
  Walk batch;
};

// The fallback for products that no BLAS supports. Each call computes one element of the result.
template <typename T>
struct PlainProduct {
  TESSERA_HOST_DEVICE void operator()(int64_t i) const {
    const Product& p = product;
    const int64_t row = i / p.n % p.m;
    const int64_t column = i % p.n;
    int64_t matrix[2];
    p.batch.Offsets(i / (p.m * p.n), matrix);
    const int64_t a_start = matrix[0] * p.m * p.k + row * (p.transpose_a ? 1 : p.k);
    const int64_t b_start = matrix[1] * p.k * p.n + column * (p.transpose_b ? p.k : 1);
    const int64_t a_step = p.transpose_a ? p.m : 1;
    const int64_t b_step = p.transpose_b ? 1 : p.n;
    ComputeType<T> sum = 0;
    for (int64_t j = 0; j < p.k; ++j) sum += a[a_start + j * a_step] * b[b_start + j * b_step];
    c[i] = static_cast<T>(sum);
  }

  Product product;
  const T* a;
  const T* b;
  T* c;
};

// `Each::Run(context, count, grain, f)` calls f(i) for each i on the device.
template <typename Each>
absl::Status RunPlainProduct(const Product& product, const KernelContext& c) {
  absl::Status status;
  VisitDType<kArithmeticTypes>(c.output().dtype, [&]<typename T>(T) {
    status = Each::Run(
        c, c.output().size(), 1 + 65536 / (product.k + 1),
        PlainProduct<T>{product, c.input(0).as<T>(), c.input(1).as<T>(), c.output().as<T>()});
  });
  return status;
}

namespace cpu {
// Loads the BLAS, and has it choose an algorithm where it offers a choice.
absl::StatusOr<std::shared_ptr<const KernelPlan>> PrepareMatMul(Target, const ProductParams& params,
                                                                const KernelContext& context,
                                                                KernelPlans& plans);
size_t MatMulScratch(Target, const ProductParams& params, const KernelContext& context);
absl::Status MatMul(Target, const ProductParams& params, const KernelContext& context);
}  // namespace cpu
namespace cuda {
absl::StatusOr<std::shared_ptr<const KernelPlan>> PrepareMatMul(Target, const ProductParams& params,
                                                                const KernelContext& context,
                                                                KernelPlans& plans);
size_t MatMulScratch(Target, const ProductParams& params, const KernelContext& context);
absl::Status MatMul(Target, const ProductParams& params, const KernelContext& context);
// The fallback for integers, and for other products that cuBLAS does not support.
absl::Status MatMulFallback(const Product& product, const KernelContext& context);
}  // namespace cuda

}  // namespace tessera::internal
