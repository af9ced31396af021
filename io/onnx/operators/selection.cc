// Operators whose results' sizes depend on their inputs' elements. They run on the host.
#include <algorithm>
#include <cmath>

#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

Result LowerNonZero(const Node& n) {
  const std::vector<double> elements = n.Numbers(0);
  const int64_t count = std::ssize(elements) - std::ranges::count(elements, 0.0);
  std::vector<int64_t> indices;
  indices.reserve(n.rank() * count);
  for (int axis = 0; axis < n.rank(); ++axis) {
    const int64_t stride = n.shape().Product(axis + 1, n.rank());
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      if (elements[i] != 0) indices.push_back(i / stride % n.shape()[axis]);
    }
  }
  return Constant(indices, {n.rank(), count});
}

// Computes in float32, so that an overlap that equals the float32 threshold compares as equal.
struct Box {
  Box(const double* numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const auto first = static_cast<float>(numbers[axis]);
      const auto second = static_cast<float>(numbers[2 + axis]);
      low[axis] = is_centred ? first - second / 2 : std::min(first, second);
      high[axis] = is_centred ? first + second / 2 : std::max(first, second);
    }
  }

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  float IntersectionOverUnion(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const float side =
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
      shared *= std::max(0.0F, side);
    }
    return shared > 0 ? shared / (Area() + other.Area() - shared) : 0;
  }

  float low[2];
  float high[2];
};

Result LowerNonMaxSuppression(const Node& n) {
  const Shape& shape = n.shape(1);
  const int64_t count = shape[2];
  if (shape.rank() != 3 || n.shape(0) != Shape{shape[0], count, 4}) {
    return Invalid("the shapes do not match. Give [batch, boxes, 4] and [batch, classes, boxes].");
  }
  TESSERA_ASSIGN_OR_RETURN(const int64_t most, n.Integer(2));
  TESSERA_ASSIGN_OR_RETURN(const double largest_overlap, n.Number(3));
  TESSERA_ASSIGN_OR_RETURN(const double least_score, n.Number(4, -INFINITY));
  const std::vector<double> corners = n.Numbers(0);
  const std::vector<double> all_scores = n.Numbers(1);
  std::vector<int64_t> selected;
  for (int64_t row = 0; row * count < std::ssize(all_scores); ++row) {
    const int64_t batch = row / shape[1];
    const double* const scores = &all_scores[row * count];
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i] > least_score) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, std::greater(), [&](int64_t i) { return scores[i]; });
    std::vector<Box> kept;
    for (const int64_t i : candidates) {
      if (std::ssize(kept) >= most) break;
      const Box box(&corners[(batch * count + i) * 4], n.Flag("center_point_box"));
      const auto hides = [&](const Box& other) {
        return box.IntersectionOverUnion(other) > largest_overlap;
      };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {batch, row % shape[1], i});
    }
  }
  return Constant(selected, {std::ssize(selected) / 3, 3});
}

}  // namespace

Operators SelectionOperators() {
  return {
      {"NonMaxSuppression",
       LowerNonMaxSuppression,
       {2, 5},
       {IntAttr("center_point_box")},
       {0, 1, 2, 3, 4}},
      {"NonZero", LowerNonZero, {1}, {}, {0}},
  };
}

}  // namespace tessera::internal::onnx
