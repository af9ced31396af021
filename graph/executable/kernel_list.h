#pragma once

#include <vector>

#include "tessera/graph/executable/memory_plan.h"

namespace tessera::internal {

// The addresses of one run.
struct RunMemory {
  bool operator==(const RunMemory&) const = default;
  char* AddressOf(const Graph& graph, Storage storage) const;

  char* arena = nullptr;
  absl::InlinedVector<char*, 8> inputs{};
  absl::InlinedVector<char*, 8> states{};
  absl::InlinedVector<char*, 8> results{};
};

// What lies at them.
struct RunTensors {
  RunMemory Addresses(char* arena) const;
  // For a value that leaves the graph, and is not in the arena.
  Tensor TensorFor(const Graph& graph, const MemoryPlan& plan, ValueId id) const;

  absl::Span<const Tensor> inputs;
  absl::Span<Tensor* const> states;
  absl::Span<const BufferRef> results;
};

// The steps of a plan as kernel calls, which need no placement, checks or allocation. It serves one
// run at a time. The graph and the plan must outlive it.
class KernelList {
 public:
  KernelList(const Graph& graph, const MemoryPlan& plan);
  KernelList(const KernelList&) = delete;
  KernelList& operator=(const KernelList&) = delete;

  // Points the calls at a run's memory, and gives them their kernel plans.
  absl::Status Bind(Device& device, const RunMemory& memory);
  // Stops at the first that fails. A profiler sees each of them.
  absl::Status Launch(Device& device);

  // One for each step. A caller may add calls of its own at the end.
  std::vector<KernelCall>& calls() { return calls_; }

 private:
  const Graph& graph_;
  const MemoryPlan& plan_;
  std::vector<TensorView> views_;            // For each value.
  std::vector<const TensorView*> operands_;  // The inputs and the outputs of each step in turn.
  std::vector<KernelCall> calls_;
};

}  // namespace tessera::internal
