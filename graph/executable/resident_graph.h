// A graph's kernels, and the CUDA graphs captured from them: one for each recent set of addresses.
//
// In a "guarded" graph, all kernels share one fault record in the arena. Every kernel that changes
// a state checks the record first, so a run that has failed changes no state.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tessera/graph/executable/kernel_list.h"

namespace tessera::internal {

// Serves one run at a time. The Graph must outlive those runs.
class ResidentGraph {
 public:
  ResidentGraph(const Graph& graph, Device& device, bool guarded);

  const MemoryPlan& plan() const { return plan_; }
  bool guarded() const { return guarded_; }
  // The plan's arena, followed by the fault record if the graph is guarded.
  size_t arena_bytes() const { return plan_.arena_bytes + (guarded_ ? Pool::kAlignment : 0); }
  // The fault record, or null if the graph is not guarded. The caller zeroes it before a run.
  FaultRecord* RecordIn(char* arena) const;

  // Whether addresses repeat too rarely for a capture per set of addresses to pay off. The caller
  // should then copy the inputs and results through the arena, whose addresses are stable.
  bool prefers_staging() const { return prefers_staging_; }
  // Queues the kernels, which also give the written states their new values.
  absl::Status Launch(const RunMemory& memory);

 private:
  // A captured graph is valid for one set of addresses. Sets usually repeat after a few runs,
  // because the pool hands out the same blocks again.
  struct Variant {
    RunMemory memory;
    std::unique_ptr<CapturedGraph> captured{};
  };

  absl::Status BindIfChanged(const RunMemory& memory);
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
  std::optional<RunMemory> bound_;  // What `kernels_` point at.
  std::shared_ptr<const Params> write_back_;
  std::deque<Variant> variants_;  // The most recently used first.
  bool can_capture_;
  bool prefers_staging_ = false;
  int64_t captures_ = 0;
  int64_t captured_launches_ = 0;
  int64_t single_launches_ = 0;
};

}  // namespace tessera::internal
