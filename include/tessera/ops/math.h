// Trigonometry, rounding, scans and contractions. The rules at the top of tessera/ops/ops.h apply.
#pragma once

#include <string_view>

#include "tessera/ops/ops.h"

#pragma GCC visibility push(default)
namespace tessera {

Tensor Sin(Operand x);
Tensor Cos(Operand x);
Tensor Tan(Operand x);
Tensor Asin(Operand x);
Tensor Acos(Operand x);
Tensor Atan(Operand x);
Tensor Atan2(Operand a, Operand b);  // The angle of the point (b, a).
Tensor Sinh(Operand x);
Tensor Cosh(Operand x);
Tensor Asinh(Operand x);
Tensor Acosh(Operand x);
Tensor Atanh(Operand x);
Tensor Log1p(Operand x);
Tensor Expm1(Operand x);

Tensor Floor(Operand x);
Tensor Ceil(Operand x);
Tensor Round(Operand x);  // A tie goes to the even neighbour.
Tensor Sign(Operand x);
Tensor IsNan(Operand x);
Tensor IsInf(Operand x);
// As in C: the quotient is rounded toward zero, and the remainder has the sign of `a`.
Tensor TruncateDiv(Operand a, Operand b);
Tensor TruncateMod(Operand a, Operand b);
// If `low` is above `high`, the result is `high`.
Tensor ClipByValue(Operand x, Operand low, Operand high);

struct ScanOptions {
  bool exclusive = false;  // Each result leaves its own element out.
  bool reverse = false;
};
Tensor Cumsum(const Tensor& x, int64_t axis, const ScanOptions& options = {});
Tensor Cumprod(const Tensor& x, int64_t axis, const ScanOptions& options = {});

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;  // int64
};
struct TopKOptions {
  int64_t axis = -1;
  bool largest = true;
};
// The results are sorted. Among equal elements the lowest index comes first, and NaN counts as
// larger than every number.
ValuesAndIndices TopK(const Tensor& x, int64_t k, const TopKOptions& options = {});

// NumPy's notation, such as "bij,bjk->bik". The operands are contracted from left to right.
Tensor Einsum(std::string_view equation, absl::Span<const Tensor> operands);

}  // namespace tessera
#pragma GCC visibility pop
