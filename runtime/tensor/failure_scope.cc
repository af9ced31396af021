#include "tessera/runtime/tensor/failure_scope.h"

#include <utility>

namespace tessera::internal {
namespace {

constinit thread_local FailureScope* innermost_failure_scope = nullptr;

}  // namespace

FailureScope::FailureScope() : outer_(std::exchange(innermost_failure_scope, this)) {}

FailureScope::~FailureScope() { innermost_failure_scope = outer_; }

void FailureScope::Record(const std::shared_ptr<Failure>& failure) {
  if (innermost_failure_scope != nullptr) innermost_failure_scope->failures_.push_back(failure);
}

void FailureScope::MarkAllRead() {
  for (const std::shared_ptr<Failure>& failure : failures_) failure->Read().IgnoreError();
}

}  // namespace tessera::internal
