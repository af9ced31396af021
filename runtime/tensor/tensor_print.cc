#include <ostream>

#include "absl/strings/str_cat.h"
#include "tessera/internal/dtype_sets.h"
#include "tessera/runtime/tensor.h"

namespace tessera {
namespace {

constexpr int64_t kMaxPrintedInFull = 100;
constexpr int64_t kEdgeItems = 3;

template <typename T>
void Print(const std::vector<T>& values, const Shape& shape, int axis, int64_t offset,
           std::string& text) {
  if (axis == shape.rank()) {
    if constexpr (std::is_same_v<T, bool>) {
      text += values[offset] ? "true" : "false";
    } else {
      absl::StrAppend(&text, +static_cast<ComputeType<T>>(values[offset]));
    }
    return;
  }
  const std::string gap = axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) text += gap;
    if (i == kEdgeItems && shape[axis] > 2 * i && shape.num_elements() > kMaxPrintedInFull) {
      absl::StrAppend(&text, "...", gap);
      i = shape[axis] - kEdgeItems;
    }
    Print(values, shape, axis + 1, offset * shape[axis] + i, text);
  }
  text += ']';
}

}  // namespace

std::string Tensor::ToString() const {
  std::string text = absl::StrCat(DTypeName(dtype()), shape().ToString(), " on ", device(),
                                  shape().rank() > 1 ? "\n" : " ");
  VisitDType<internal::kEveryType>(dtype(), [&]<typename T>(T) {
    const absl::StatusOr<std::vector<T>> values = ToVector<T>();
    if (!values.ok()) {
      text = absl::StrCat("failed tensor: ", values.status().ToString());
    } else if (values->empty()) {
      text += "[]";
    } else {
      Print(*values, shape(), 0, 0, text);
    }
  });
  return text;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << tensor.ToString();
}

}  // namespace tessera
