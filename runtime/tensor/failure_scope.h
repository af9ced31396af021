#pragma once

#include <memory>
#include <vector>

#include "tessera/runtime/tensor/failures.h"

namespace tessera::internal {

// Collects the failures of the ops that this thread issues while it lives. A call that is made of
// many ops uses it to report one failure, since its caller cannot read the tensors of the others.
class FailureScope {
 public:
  FailureScope();
  ~FailureScope();
  FailureScope(const FailureScope&) = delete;
  FailureScope& operator=(const FailureScope&) = delete;

  // Adds a failure to the thread's innermost scope, if it has one.
  static void Record(const std::shared_ptr<Failure>& failure);

  // Keeps Sync from reporting the failures that have been collected.
  void MarkAllRead();

 private:
  FailureScope* const outer_;
  std::vector<std::shared_ptr<Failure>> failures_;
};

}  // namespace tessera::internal
