#pragma once

#include <algorithm>
#include <chrono>

namespace tessera::internal {

// A clock that nearly stops while the process is suspended, so that pausing a whole job does not
// make its deadlines expire. No system clock behaves that way. The clock advances by at most
// kLongestStep between two readings, so its owner must read it more often than that while a
// deadline is pending. Not thread-safe.
class AwakeClock {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;
  static constexpr Duration kLongestStep = std::chrono::milliseconds(250);

  AwakeClock() = default;
  explicit AwakeClock(Duration longest_step) : longest_step_(longest_step) {}

  // The time since the clock was constructed.
  TimePoint Now() {
    const TimePoint reading = std::chrono::steady_clock::now();
    now_ += std::min(reading - last_reading_, longest_step_);
    last_reading_ = reading;
    return now_;
  }

 private:
  Duration longest_step_ = kLongestStep;
  TimePoint last_reading_ = std::chrono::steady_clock::now();
  TimePoint now_{};
};

}  // namespace tessera::internal
