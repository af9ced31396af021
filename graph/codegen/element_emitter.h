// Writes the code that computes single elements of a group's values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tessera/graph/codegen/index.h"
#include "tessera/graph/codegen/kernel_writer.h"

namespace tessera::internal {

// One thread's share of a row: `width` adjacent elements from each of `packs` on.
struct RowShare {
  Index row;
  int threads = 1;
  int64_t width = 1;
  // One that would lie beyond the row's end repeats its last.
  std::vector<Index> packs{};
  // An expression for how many of them are within the row.
  std::string packs_within{};
};

// It fills one block of straight-line code.
class ElementEmitter {
 public:
  ElementEmitter(KernelWriter& kernel, const FusionGroup& group) : kernel_(kernel), group_(group) {}

  Statements& code() { return code_; }
  std::string Text() const { return code_.loads() + code_.arithmetic(); }

  // An expression of the value's own type.
  std::string Element(ValueId id, const Index& at);
  // A Pack of `count` of them.
  std::string Elements(ValueId id, const Index& first, int64_t count);
  // Says that the caller has computed `count` of them, as the array `elements`.
  void Provide(ValueId id, const Index& first, int64_t count, const std::string& elements);
  // For a value that only moves elements of one in memory.
  std::string Address(ValueId id, const Index& at);
  // The value in memory that this one is a view of.
  ValueId Viewed(ValueId id) const;

  // Stores `count` elements of each output, if the expression `condition` holds.
  void StoreOutputs(const Index& first, int64_t count, const std::string& condition = "true");

  // For a group over rows. `thread` is an expression from 0 to below `threads`.
  const RowShare& ShareRow(const Index& row, const std::string& thread, int threads, int64_t width);

 private:
  std::string Compute(const Node& node, ValueId id, const Index& at);
  std::string LoadElement(ValueId id, const Index& at);
  std::string PackOf(ValueId id, const std::vector<Index>& positions);
  std::string Joined(const Node& node, const Index& at);
  std::string Pooled(const Node& node, const Index& at);
  std::string OverRow(const Node& node, const RowForm& form, const Index& at);

  KernelWriter& kernel_;
  const FusionGroup& group_;
  Statements code_;
  absl::flat_hash_map<std::pair<ValueId, std::string>, std::string> elements_;
  RowShare share_;
};

// How many adjacent elements a thread should take, where `length` must be a multiple of that.
int64_t PackWidthFor(const Graph& graph, const FusionGroup& group, int64_t length);

}  // namespace tessera::internal
