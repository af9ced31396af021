// Where each value of a graph on one device lives while the graph runs.
#pragma once

#include <optional>
#include <vector>

#include "tessera/graph/graph.h"

namespace tessera::internal {

inline size_t AlignedSize(size_t bytes) {
  return (bytes + Pool::kAlignment - 1) / Pool::kAlignment * Pool::kAlignment;
}

struct Storage {
  enum class Kind {
    kNone,      // The value is empty or unused.
    kConstant,  // `index` is the constant's ValueId.
    kInput,     // The caller's tensor. `index` is its position.
    kState,     // The state's tensor. `index` is its position.
    kResult,    // `index` is into MemoryPlan::results.
    kArena,     // `index` is the offset.
  };

  bool operator==(const Storage&) const = default;

  Kind kind = Kind::kNone;
  size_t index = 0;
};

struct MemoryPlan {
  // A node that launches a kernel.
  struct Step {
    size_t node = 0;
    size_t scratch_offset = 0;
    size_t scratch_bytes = 0;
  };
  // Memory that outlives the run.
  struct Result {
    size_t bytes = 0;
    // The state whose buffer this result may reuse.
    std::optional<size_t> overwrites{};
  };

  std::vector<Storage> storage;  // For each value.
  std::vector<Step> steps;
  std::vector<Result> results;
  size_t arena_bytes = 0;
};

struct PlanOptions {
  // If set, states keep their buffers. A new value that cannot be written directly over the old one
  // is placed in the arena (or in a result, if it is also an output), and the caller copies it into
  // the state.
  bool keeps_states_in_place = false;
  // If set, a kernel's failure may be detected only after later kernels have been queued.
  bool fails_late = false;
};

// Values whose lifetimes do not overlap share arena memory. A state is overwritten only where a
// failure can no longer leave it half updated.
MemoryPlan PlanMemory(const Graph& graph, Device& device, PlanOptions options);

}  // namespace tessera::internal
