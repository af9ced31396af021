// Runs a graph as ordinary ops. This works for every graph and every input, and gradient tapes see
// each op.
#pragma once

#include <memory>
#include <vector>

#include "tessera/graph/graph.h"
#include "tessera/runtime/tensor/late_error_watch.h"

namespace tessera::internal {

struct Interpretation {
  std::vector<Tensor> outputs;
  // One entry for each state, which is null if the state is only read.
  std::vector<Tensor> new_states;
  // The first failure that any op has reported so far.
  std::shared_ptr<Failure> failure;
  // The errors that ops which are still running may report later.
  LateErrorWatch late_errors;
};

// Modifies neither `inputs` nor `states`. The caller decides whether to commit `new_states`.
Interpretation Interpret(const Graph& graph, absl::Span<const Tensor> inputs,
                         absl::Span<Tensor* const> states);

}  // namespace tessera::internal
