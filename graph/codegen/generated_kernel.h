// A kernel that is compiled at run time, as the parameters of a node.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tessera/device/op_params.h"
#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

class LoadedKernel;

// For a kernel of device/tiles.cuh, whose second argument holds the TMA descriptors of its first
// two inputs.
struct TileOperands {
  ProductForm form;
  int rows = 0;  // Of one tile.
  int columns = 0;
};

// The kernel's first argument is an array of 8-byte slots: the node's outputs, its inputs, its
// fault record, and then `sizes`.
struct GeneratedKernel {
  std::string source;
  std::string ops;  // The names of the ops that the kernel computes.
  int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  std::optional<TileOperands> tile{};
  std::vector<int64_t> sizes{};
  // Whether the kernel may start before the previous one has ended (programmatic dependent launch).
  bool starts_early = true;
  // Asks for the largest shared memory carve-out. Kernels overlap on an SM only if they use the
  // same split between L1 cache and shared memory.
  bool prefers_shared_memory = false;
  std::shared_ptr<const LoadedKernel> loaded{};
};

// Which inputs' storage a kernel's outputs may reuse.
enum class Overwrites {
  kNone,
  kAnyInputOfSameShape,  // The first output may reuse any input of its shape.
  kCorrespondingInput,   // Output i is input i with a part of it changed.
};

Node NewGeneratedNode(GeneratedKernel kernel, Overwrites overwrites, ValueIds inputs,
                      ValueIds outputs);
// Returns null if the node is not a generated kernel.
const GeneratedKernel* GeneratedKernelOf(const Node& node);
void SetGeneratedKernel(Node& node, GeneratedKernel kernel);

// Builds the kernel's first argument for one call.
absl::InlinedVector<uint64_t, 32> SlotsFor(const GeneratedKernel& kernel,
                                           const KernelContext& context);

}  // namespace tessera::internal
