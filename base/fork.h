// Threads and the CUDA driver do not survive fork(), so what holds them must notice one.
#pragma once

namespace tessera::internal {

// Written only in a new child, while it has one thread.
extern int fork_count;

// Remembers the process in which it was made.
class ProcessStamp {
 public:
  ProcessStamp();
  bool forked() const { return forks_ != fork_count; }

 private:
  int forks_;
};

}  // namespace tessera::internal
