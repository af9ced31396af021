// What generated code needs to know of the ops that it can compute.
#pragma once

#include <optional>
#include <string>

#include "tessera/graph/graph.h"
#include "tessera/ops/support/window.h"

namespace tessera::internal {

// The card, and the size of the slice, that kernels are generated for.
struct CardTarget {
  int architecture = 0;  // 90 for Hopper.
  int sm_count = 0;
};

inline int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }
std::string_view TypeNameOf(DType dtype);

// The name of the struct that has an elementwise op's arithmetic, or "" for any other op.
std::string ArithmeticOf(const Graph& graph, const Node& node);

// An output that only rearranges elements of the node's first input, as a transpose, a slice or a
// broadcast does.
struct Movement {
  // Whether each aligned pack of eight output elements is also an aligned pack in the input.
  bool KeepsPacks() const;

  Walk walk;  // Collapsed. Maps each position of the output to an offset from `start` in the input.
  int64_t start = 0;
};
std::optional<Movement> MovementOf(const Graph& graph, const Node& node, ValueId output);
Movement Broadcasting(const Shape& from, const Shape& to);

inline constexpr int64_t kLongestWindow = 64;

// A Sum, Mean, Max or Min of floating elements, or an op that normalizes each row.
struct RowForm {
  // Whether each thread should reduce a whole row by itself, while neighbouring threads take the
  // adjacent rows.
  bool is_window() const { return reduces && !is_contiguous && length <= kLongestWindow; }

  bool reduces = false;
  int64_t rows = 0;
  int64_t length = 0;
  // Iterates over the input, with the axes of a row last.
  Walk walk{};
  bool is_contiguous = false;
};
std::optional<RowForm> RowFormOf(const Graph& graph, const Node& node);

// A matrix product of [rows, depth] by [depth, columns], or a convolution that tessera's own
// kernels can compute as one.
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
  // Absent for a matrix product, and for a 1x1 convolution without stride or padding.
  std::optional<Window> window{};
};
// Returns nullopt for other ops, and for batched products that are not one matrix product.
std::optional<ProductForm> ProductFormOf(const Graph& graph, const Node& node, CardTarget target);
// Chooses `kind` for a form whose other fields are set.
ProductForm::Kind ChooseProductKernel(const ProductForm& form, CardTarget target);

// kSingleOp means that no kernel is generated, and the eager Attention op runs.
enum class AttentionKind { kSingleOp, kOneQuery, kTiles };
// The shapes are those of the queries and of the values.
AttentionKind ChooseAttentionKernel(DType dtype, const Shape& queries, const Shape& values);

}  // namespace tessera::internal
