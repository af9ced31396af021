// What generated code needs to know of the ops that it can compute.
#pragma once

#include <optional>
#include <string>

#include "tessera/graph/graph.h"
#include "tessera/ops/support/window.h"

namespace tessera::internal {

// What kernels are generated for.
struct CardTarget {
  int architecture = 0;  // 90 for Hopper.
  int sm_count = 0;
};

inline int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }
std::string_view TypeNameOf(DType dtype);

// For an elementwise op: the struct that has its arithmetic. Else it is empty.
std::string ArithmeticOf(const Graph& graph, const Node& node);

// An output whose every element is an element of the node's first input.
struct Movement {
  // Whether eight aligned and adjacent elements are so in the input too.
  bool KeepsPacks() const;

  Walk walk;  // Over the output, and collapsed.
  int64_t start = 0;
};
std::optional<Movement> MovementOf(const Graph& graph, const Node& node, ValueId output);
Movement Broadcasting(const Shape& from, const Shape& to);

inline constexpr int64_t kLongestWindow = 64;

// A Sum, Mean, Max or Min of floating elements, or an op that normalizes each row.
struct RowForm {
  // Whether each thread is to reduce a row by itself, while its neighbours take the adjacent rows.
  bool is_window() const { return reduces && !is_contiguous && length <= kLongestWindow; }

  bool reduces = false;
  int64_t rows = 0;
  int64_t length = 0;
  // Over the input, with the axes of a row last.
  Walk walk{};
  bool is_contiguous = false;
};
std::optional<RowForm> RowFormOf(const Graph& graph, const Node& node);

// A product of two matrices, or a convolution that one of tessera's own kernels can take as that.
struct ProductForm {
  enum class Kind { kLibrary, kFewRows, kTiles, kSmall };

  int64_t channels() const { return window ? window->in_channels : depth; }

  Kind kind = Kind::kLibrary;
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  // Absent also for a convolution that takes each pixel once and by itself.
  std::optional<Window> window{};
};
// Absent for other ops, and for stacks of products.
std::optional<ProductForm> ProductFormOf(const Graph& graph, const Node& node, CardTarget target);
// Which kernel suits a form whose other fields are set.
ProductForm::Kind ChooseProductKernel(const ProductForm& form, CardTarget target);

enum class AttentionKind { kSingleOp, kOneQuery, kTiles };
// The shapes are those of the queries and of the values.
AttentionKind ChooseAttentionKernel(DType dtype, const Shape& queries, const Shape& values);

}  // namespace tessera::internal
