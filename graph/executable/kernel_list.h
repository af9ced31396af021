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

// The tensors and buffers of one run, from which its RunMemory is taken.
struct RunTensors {
  RunMemory Addresses(char* arena) const;
  // Returns the tensor for an output or a new state value. The value must not be in the arena.
  Tensor TensorFor(const Graph& graph, const MemoryPlan& plan, ValueId id) const;

  absl::Span<const Tensor> inputs;
  absl::Span<Tensor* const> states;
  absl::Span<const BufferRef> results;
};

// The steps of a memory plan as prepared kernel calls, which need no placement, checks or
// allocation. A list serves one run at a time. The graph and the plan must outlive it.
class KernelList {
 public:
  KernelList(const Graph& graph, const MemoryPlan& plan);
  KernelList(const KernelList&) = delete;
  KernelList& operator=(const KernelList&) = delete;

  // Points the calls at a run's memory, and gives them their kernel plans.
  absl::Status Bind(Device& device, const RunMemory& memory);
  // Launches the calls in order, and stops at the first that fails. A profiler sees each call.
  absl::Status Launch(Device& device);

  // One call for each step. A caller may append calls of its own.
  std::vector<KernelCall>& calls() { return calls_; }

 private:
  const Graph& graph_;
  const MemoryPlan& plan_;
  std::vector<TensorView> views_;            // For each value.
  std::vector<const TensorView*> operands_;  // The inputs and the outputs of each step in turn.
  std::vector<KernelCall> calls_;
};

}  // namespace tessera::internal
