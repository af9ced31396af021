// A graph, compiled for its one device.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/graph/graph.h"

namespace tessera::internal {

// It is thread-safe. Whatever it keeps between runs can be dropped at any time, and is then
// rebuilt.
class Executable {
 public:
  virtual ~Executable() = default;

  // Runs the graph, gives its outputs, and puts the new values of written states in `states`, which
  // no other thread may use meanwhile. A run that fails, now or late, leaves their values as they
  // were. Returns false, having done nothing, if it cannot take this call: for example, because an
  // input is pending, or the slice has no room for its memory plan.
  virtual absl::StatusOr<bool> Run(absl::Span<const Tensor> inputs,
                                   absl::Span<Tensor* const> states,
                                   std::vector<Tensor>& outputs) = 0;
};

// Runs the passes that every form of a graph needs, the interpreted one too.
Graph Optimize(Graph graph);

// For a graph from Optimize. It gives null if the graph spans devices or waits for peers; see
// CompileSegments for those.
std::shared_ptr<Executable> Compile(std::shared_ptr<const Graph> graph);

// The one device of a graph that can be compiled, or null.
Device* SoleDeviceOf(const Graph& graph);

}  // namespace tessera::internal
