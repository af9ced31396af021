// Writes the code that computes single elements of a group's values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tessera/graph/codegen/index.h"
#include "tessera/graph/codegen/kernel_writer.h"

namespace tessera::internal {

// One thread's share of a row: `width` adjacent elements, starting at each position in `packs`.
struct RowShare {
  Index row;
  int threads = 1;
  int64_t width = 1;
  // A pack that would lie beyond the end of the row is clamped to the row's last pack.
  std::vector<Index> packs{};
  // An expression for the number of `packs` that are within the row.
  std::string packs_within{};
};

// Each emitter produces one block of straight-line code.
class ElementEmitter {
 public:
  ElementEmitter(KernelWriter& kernel, const FusionGroup& group) : kernel_(kernel), group_(group) {}

  Statements& code() { return code_; }
  std::string Text() const { return code_.loads() + code_.arithmetic(); }

  // Returns an expression for the value's element at `at`, in the value's own type.
  std::string Element(ValueId id, const Index& at);
  // Returns an expression for a Pack of `count` consecutive elements.
  std::string Elements(ValueId id, const Index& first, int64_t count);
  // Records that the caller has already computed `count` elements, in the array named `elements`.
  void Provide(ValueId id, const Index& first, int64_t count, const std::string& elements);
  // Returns an expression for an element's address. The value must be in memory, or be derived from
  // one in memory by views and movements alone.
  std::string Address(ValueId id, const Index& at);
  // Follows the group's views back from `id`, and returns the first value that is not such a view.
  ValueId ViewSourceOf(ValueId id) const;

  // Stores `count` elements of each output, if the expression `condition` holds.
  void StoreOutputs(const Index& first, int64_t count, const std::string& condition = "true");

  // Divides a row among `threads` threads, for a group with row ops. `thread` is an expression in
  // [0, threads).
  const RowShare& ShareRow(const Index& row, const std::string& thread, int threads, int64_t width);

 private:
  std::string Compute(const Node& node, ValueId id, const Index& at);
  std::string LoadElement(ValueId id, const Index& at);
  std::string PackOf(ValueId id, const std::vector<Index>& positions);
  std::string EmitConcat(const Node& node, const Index& at);
  std::string EmitMaxPool(const Node& node, const Index& at);
  std::string EmitRowOp(const Node& node, const RowForm& form, const Index& at);

  KernelWriter& kernel_;
  const FusionGroup& group_;
  Statements code_;
  absl::flat_hash_map<std::pair<ValueId, std::string>, std::string> elements_;
  RowShare share_;
};

// The number of adjacent elements that a thread should handle. The result divides `length`.
int64_t PackWidthFor(const Graph& graph, const FusionGroup& group, int64_t length);

}  // namespace tessera::internal
