// exit() tears CUDA, cuBLAS, NCCL and UCC down while other threads run on, and a thread that is
// inside one of them then crashes. So they are entered under a guard, which exit() waits for.
#pragma once

#include "absl/status/status.h"

namespace tessera::internal {

// Guards nest: within an admitted one, all are admitted.
class ExitGuard {
 public:
  ExitGuard();
  ~ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;

  // False once another thread is exiting.
  bool admitted() const { return admitted_; }

 private:
  bool admitted_;
};

// Exit handlers run last first, so this follows each first use of a library, which may add its own.
void GuardAgainstNewExitHandlers();

// For long waits under a guard.
bool IsExiting();
absl::Status ExitingError();

}  // namespace tessera::internal
