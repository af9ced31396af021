// exit() tears down CUDA, cuBLAS, NCCL and UCC while other threads keep running, and a thread that
// is inside one of those libraries then crashes. So calls into them are made under an ExitGuard,
// and exit() waits for the open guards.
#pragma once

#include "absl/status/status.h"

namespace tessera::internal {

// Guards nest: a guard inside an admitted guard is always admitted.
class ExitGuard {
 public:
  ExitGuard();
  ~ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;

  // False if another thread had begun to exit. The caller must not enter the library then.
  bool admitted() const { return admitted_; }

 private:
  bool admitted_;
};

// Call this after the first use of a library, which may have registered exit handlers. Handlers run
// in reverse order, so the wait for open guards then comes before the library's teardown.
void GuardAgainstNewExitHandlers();

// Code that waits for long under a guard polls this, so that it does not hold up exit().
bool IsExiting();
absl::Status ExitingError();

}  // namespace tessera::internal
