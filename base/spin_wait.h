#pragma once

#include <chrono>

namespace tessera::internal {

// Polls `condition` for at most `limit`, and returns whether it came true. This suits waits that
// are usually shorter than waking a sleeping thread.
template <typename Condition>
bool SpinUntil(std::chrono::microseconds limit, Condition condition) {
  if (limit.count() == 0) return condition();
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < 16; ++i) {
      if (condition()) return true;
      __builtin_ia32_pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace tessera::internal
