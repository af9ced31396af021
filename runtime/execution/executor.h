// Issuing an op: place it, check it, and launch it now or once its inputs have arrived.
#pragma once

#include "tessera/runtime/execution/op_traits.h"

namespace tessera::internal {

struct RunOptions {
  Device* target = nullptr;  // Overrides scopes and operands.
  // Bit i: the caller drops input i right after the call, so a result may take its place.
  unsigned expiring = 0;
};

// Always returns as many outputs as the op has. On an error, they are failed tensors.
Outputs RunAll(const OpDef& op, Inputs inputs, const Params& params, RunOptions options = {});
Tensor Run(const OpDef& op, Inputs inputs, const Params& params = NoParams(),
           RunOptions options = {});

// Returns the failed outputs that RunAll would, for a call that its caller has found to be invalid.
// An input's earlier failure, or a placement error, takes precedence over `cause`.
Outputs Reject(const OpDef& op, Inputs inputs, const Params& params, const absl::Status& cause);
// The same, for a function that has one result and no OpDef.
Tensor Reject(std::string_view name, Inputs inputs, const absl::Status& cause);

// Tells an op with side effects that this call of it will not run. `device` may be null.
void Cancel(const OpDef& op, const Params& params, Device* device,
            std::shared_ptr<Failure> failure);

using ViewList = absl::InlinedVector<const TensorView*, 4>;
ViewList ViewsOf(Inputs tensors);
absl::InlinedVector<const Tensor*, 4> Pointers(absl::Span<const Tensor> tensors);

}  // namespace tessera::internal
