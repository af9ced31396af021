#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

#pragma GCC visibility push(default)
namespace tessera {

// The dimensions of a row-major array. The default is a scalar's.
class Shape {
 public:
  static constexpr int kMaxRank = 8;
  static constexpr int64_t kMaxElements = int64_t{1} << 56;

  Shape() = default;
  // Never fails. Bad dimensions give a shape whose status() is an error, and an op that is given
  // that shape fails.
  Shape(absl::Span<const int64_t> dims);
  Shape(std::initializer_list<int64_t> dims) : Shape(absl::Span<const int64_t>(dims)) {}

  // Fails for a negative dimension, a rank above kMaxRank, or more than kMaxElements.
  absl::Status status() const { return elements_ >= 0 ? absl::OkStatus() : Problem(); }

  int rank() const { return rank_; }
  int64_t num_elements() const { return elements_; }
  absl::Span<const int64_t> dims() const { return {dims_, static_cast<size_t>(rank_)}; }
  // A negative axis counts from the end. An axis that the shape lacks has size 1.
  int64_t operator[](int64_t axis) const {
    if (axis < 0) axis += rank_;
    return axis >= 0 && axis < rank_ ? dims_[axis] : 1;
  }
  // The product of the dimensions in [begin, end).
  int64_t Product(int64_t begin, int64_t end) const {
    int64_t product = 1;
    for (int64_t axis = begin; axis < end; ++axis) product *= dims_[axis];
    return product;
  }

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (dims_[axis] != other.dims_[axis]) return false;
    }
    return true;
  }
  std::string ToString() const;  // "[2,3]"

 private:
  absl::Status Problem() const;

  int64_t dims_[kMaxRank] = {};
  int64_t elements_ = 1;  // Negative if the dimensions are bad.
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

// NumPy's rule.
absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);

}  // namespace tessera
#pragma GCC visibility pop
