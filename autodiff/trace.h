// A traced function: ops over numbered values, with its variables as further inputs and outputs.
#pragma once

#include <vector>

#include "tessera/autodiff/variable_state.h"

namespace tessera::internal {

struct Trace {
  static constexpr int kNone = -1;
  using Ids = absl::InlinedVector<int, 4>;

  struct Value {
    // Symbolic, or the real tensor that the function captured.
    Tensor tensor;
    // The value that owns its storage: itself, unless it is a view.
    int root;
    // The last step that reads it; past the end if it leaves the function.
    int last_use = kNone;
    // The step that makes it, if one does.
    int step = kNone;
  };
  struct Step {
    const OpDef* op;
    Attrs attrs;
    Device* device;
    Ids inputs;
    Ids outputs;
    VariableRef read;  // The variable, if this step is a read.
  };
  struct VariableUse {
    VariableRef variable;
    int before = kNone;
    int after = kNone;  // kNone if it is not assigned.
  };

  bool IsCaptured(int id) const { return ImplOf(values[id].tensor)->state() != State::kSymbolic; }

  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<int> arguments;
  std::vector<int> results;  // kNone for a null tensor.
  std::vector<VariableUse> variables;
};

// Issues the steps as ordinary ops. That serves any trace, and lets tapes see inside it.
std::vector<Tensor> Interpret(const Trace& trace, absl::Span<const Tensor> arguments);

}  // namespace tessera::internal
