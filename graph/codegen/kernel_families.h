#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "tessera/base/fork.h"
#include "tessera/graph/codegen/generated_kernel.h"

namespace tessera::internal {

// Kernels whose sources differ only in their sizes are a family. Sizes that are literals make the
// fastest code, so a family's first graphs get those. From then on the sizes that have varied are
// arguments, and a sequence that keeps growing needs no more compiling. Both forms give the same
// bits. It is thread-safe.
class KernelFamilies {
 public:
  // For the kernels of one graph.
  void Generalize(absl::Span<GeneratedKernel> kernels);

 private:
  struct Family {
    std::set<std::vector<int64_t>> with_literals;
    int graphs_with_literals = 0;
    int64_t last_graph = -1;
    std::vector<bool> varies;  // For each size.
  };

  ForkSafeMutex mutex_;
  absl::node_hash_map<std::string, Family> families_ ABSL_GUARDED_BY(mutex_);
  int64_t graphs_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tessera::internal
