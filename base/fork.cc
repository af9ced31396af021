#include "tessera/base/fork.h"

#include <pthread.h>

namespace tessera::internal {

int fork_count = 0;

ProcessStamp::ProcessStamp() : forks_(fork_count) {
  [[maybe_unused]] static const int installed =
      pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
}

}  // namespace tessera::internal
