#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tessera/runtime/context.h"

#pragma GCC visibility push(default)
namespace tessera {

struct Fault {
  enum Site {
    kAllocation,  // Fails with RESOURCE_EXHAUSTED.
    kLaunch,      // A kernel or a Function's replay fails with INTERNAL.
    kCopy,        // A copy to, from or between devices fails with INTERNAL.
    kCollective,  // A member fails with UNAVAILABLE, and with it its peers.
  };

  Site site = kAllocation;
  std::string device{};  // By default any device, including the CPU.
  // The first `skip` matching operations succeed, and the next `count` fail.
  int64_t skip = 0;
  int64_t count = 1;
};

// Injects a fault until this object is destroyed. Start accepts any context, and initializes it.
class FaultInjection {
 public:
  static absl::StatusOr<std::unique_ptr<FaultInjection>> Start(Context& context,
                                                               const Fault& fault);
  ~FaultInjection();

  int64_t times_fired() const;

 private:
  struct State;
  explicit FaultInjection(std::shared_ptr<State> state) : state_(std::move(state)) {}

  const std::shared_ptr<State> state_;
};

}  // namespace tessera
#pragma GCC visibility pop
