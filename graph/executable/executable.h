// A graph, compiled for its one device.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/graph/graph.h"

namespace tessera::internal {

// Thread-safe. Anything that an executable keeps between runs may be evicted at any time, and is
// then rebuilt.
class Executable {
 public:
  virtual ~Executable() = default;

  // Runs the graph, appends its outputs to `outputs`, and puts the new values of written states in
  // `states`, which no other thread may use meanwhile. A run that fails, whether at once or later
  // on the device, leaves the states unchanged. Returns false, having done nothing, if this
  // executable cannot handle the call: for example, because an input is pending, or the slice has
  // no room for the memory plan.
  virtual absl::StatusOr<bool> Run(absl::Span<const Tensor> inputs,
                                   absl::Span<Tensor* const> states,
                                   std::vector<Tensor>& outputs) = 0;
};

// The failure that a Function reports if Executable::Run returns an error.
std::shared_ptr<Failure> NewRunFailure(Device& device, const absl::Status& error);

// Runs the passes that every form of a graph needs, the interpreted one too.
Graph Optimize(Graph graph);

// Compiles a graph that Optimize has returned. Returns null if the graph spans devices or contains
// a collective; see CompileSegments for those.
std::shared_ptr<Executable> Compile(std::shared_ptr<const Graph> graph);

// The one device of a graph that can be compiled, or null.
Device* SoleDeviceOf(const Graph& graph);

}  // namespace tessera::internal
