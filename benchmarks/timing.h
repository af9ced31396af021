// The timing method that tessera's GPU benchmarks and the peers' share.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace timing {

struct Contender {
  std::string name;
  std::function<void()> call;
};

inline double Seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline void Report(const std::string& name, double value) {
  std::printf("%s\t%.6g\n", name.c_str(), value);
  std::fflush(stdout);
}

// Reports each contender's median seconds a call. They take turns, so that drift hits all alike.
// A round is `calls` calls and a `drain`; the first only warms up.
inline void Race(const std::vector<Contender>& contenders, int calls,
                 const std::function<void()>& drain) {
  constexpr int kRounds = 11;
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round <= kRounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      const double seconds = Seconds([&] {
        for (int call = 0; call < calls; ++call) contenders[i].call();
        drain();
      });
      if (round > 0) times[i].push_back(seconds / calls);
    }
  }
  for (size_t i = 0; i < contenders.size(); ++i) {
    std::sort(times[i].begin(), times[i].end());
    Report(contenders[i].name, times[i][kRounds / 2]);
  }
}

}  // namespace timing
