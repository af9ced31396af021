#pragma once

#include "absl/functional/function_ref.h"
#include "tessera/collective/collective.h"

namespace tessera::internal {

// Like JoinJob, but calls `check` repeatedly while waiting, and gives up if `check` returns an
// error.
absl::Status JoinJobWhile(Context& context, const Cluster& cluster, const JoinOptions& options,
                          absl::FunctionRef<absl::Status()> check);

}  // namespace tessera::internal
