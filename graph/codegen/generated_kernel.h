// A kernel that is compiled at run time, as the parameters of a node.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tessera/device/op_params.h"
#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {

class LoadedKernel;

// For a kernel of device/tiles.cuh, whose second argument describes its first two inputs.
struct TileOperands {
  ProductForm form;
  int rows = 0;  // Of one tile.
  int columns = 0;
};

// Its first argument is an array of 8-byte slots: the node's outputs, its inputs, its fault record,
// and then `sizes`.
struct GeneratedKernel {
  std::string source;
  std::string ops;  // The names of those that it computes.
  int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;
  std::optional<TileOperands> tile{};
  std::vector<int64_t> sizes{};
  // Whether it may start before the kernel before it has ended.
  bool starts_early = true;
  // Kernels overlap on an SM only if they split its cache and shared memory alike.
  bool prefers_shared_memory = false;
  std::shared_ptr<const LoadedKernel> loaded{};
};

// Which of its inputs a kernel's outputs may take the place of.
enum class Overwrites {
  kNone,
  kAnyOfItsShape,  // The first output, as for an elementwise op.
  kItsOwn,         // Each output is the input at its position, with a part of it changed.
};

Node NewGeneratedNode(GeneratedKernel kernel, Overwrites overwrites, ValueIds inputs,
                      ValueIds outputs);
// Null for another node.
const GeneratedKernel* GeneratedKernelOf(const Node& node);
void SetGeneratedKernel(Node& node, GeneratedKernel kernel);

// The first argument for a call.
absl::InlinedVector<uint64_t, 32> SlotsFor(const GeneratedKernel& kernel,
                                           const KernelContext& context);

}  // namespace tessera::internal
