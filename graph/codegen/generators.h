// The generators. Each writes the kernel for one kind of fusion group.
#pragma once

#include <vector>

#include "tessera/graph/codegen/kernel_writer.h"

namespace tessera::internal {

struct Generation {
  KernelWriter NewKernel(ValueIds outputs) const {
    return {graph, is_read_only, std::move(outputs)};
  }

  Graph& graph;  // A generator may add values to it.
  const std::vector<bool>& is_read_only;
  CardTarget target;
};

Node GenerateMap(const Generation& generation, const FusionGroup& group);
Node GenerateRows(const Generation& generation, const FusionGroup& group);
Node GenerateUpdates(const Generation& generation, const FusionGroup& group);
Node GenerateAttention(const Generation& generation, const FusionGroup& group);
// If blocks share the depth of a tile, a second kernel adds up their sums.
std::vector<Node> GenerateProduct(const Generation& generation, const FusionGroup& group);

// Returns the body and launch shape of a kernel in which each thread runs `code` with its own
// `item` in [0, count).
std::pair<std::string, LaunchShape> ForEachItem(int64_t count, const std::string& code,
                                                CardTarget target);

}  // namespace tessera::internal
