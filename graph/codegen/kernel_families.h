#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "tessera/base/fork.h"
#include "tessera/graph/codegen/generated_kernel.h"

namespace tessera::internal {

// Kernels whose sources differ only in their sizes form a family. Literal sizes give the fastest
// code, so the first graphs that use a family keep them. In later graphs, the sizes that have
// varied become kernel arguments, so a sequence that keeps growing needs no more compiling. Both
// forms give bit-identical results. Thread-safe.
class KernelFamilies {
 public:
  // Turns sizes into arguments where that is due. Call it once per graph, with all its kernels.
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
