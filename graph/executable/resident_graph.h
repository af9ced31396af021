// A graph's kernels, and the captures of them for the addresses that its runs have had.
//
// The kernels of a guarded one share a fault record in the arena. Whatever changes a state checks
// the record first, so a run that has failed changes none.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "tessera/graph/executable/kernel_list.h"

namespace tessera::internal {

// It serves one run at a time. The graph must outlive its runs.
class ResidentGraph {
 public:
  ResidentGraph(const Graph& graph, Device& device, bool guarded);

  const MemoryPlan& plan() const { return plan_; }
  bool guarded() const { return guarded_; }
  // The plan's memory and, if it is guarded, the record after it.
  size_t arena_bytes() const { return plan_.arena_bytes + (guarded_ ? Pool::kAlignment : 0); }
  // Null unless it is guarded. The caller zeroes it before a run.
  FaultRecord* RecordIn(char* arena) const;

  // Whether the addresses of its runs repeat too seldom to capture it for each. The caller then
  // does better to copy the inputs and the results through the arena.
  bool prefers_staging() const { return prefers_staging_; }
  // Queues the kernels, which also give the written states their new values.
  absl::Status Launch(const RunMemory& memory);

 private:
  // Addresses are part of a captured graph. They mostly repeat after a few runs, because the pool
  // hands out the same blocks again.
  struct Variant {
    RunMemory memory;
    std::unique_ptr<CapturedGraph> captured{};
  };

  absl::Status Bind(const RunMemory& memory);
  // Moves the variant for these addresses to the front, and returns whether it has been seen
  // before.
  bool FindVariant(const RunMemory& memory);
  bool IsWorthCapturing() const;

  const Graph& graph_;
  Device& device_;
  const bool guarded_;
  const MemoryPlan plan_;
  KernelList kernels_;
  std::shared_ptr<const Params> write_back_;
  std::deque<Variant> variants_;  // The most recently used first.
  bool can_capture_;
  bool prefers_staging_ = false;
  int64_t captures_ = 0;
  int64_t captured_launches_ = 0;
  int64_t single_launches_ = 0;
};

}  // namespace tessera::internal
