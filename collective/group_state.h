#pragma once

#include <string>
#include <vector>

#include "tessera/collective/request.h"
#include "tessera/runtime/op_def.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal {

struct GroupState {
  ~GroupState() { Forget(); }

  Outputs Run(Collective collective, absl::Span<const Tensor> inputs, MergeOp merge = {},
              FinalOp final = {}, int root = -1) const;
  // Drops the rendezvous's record of the group. For a group within one process in which no call is
  // waiting, this also undoes an abort.
  void Forget() const;

  ProcessStamp process;
  std::shared_ptr<Runtime> runtime;
  std::vector<std::string> names;
  Request request;
  int first_rank = 0;
  std::string_view transport;
};

}  // namespace tessera::internal
