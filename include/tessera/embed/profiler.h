#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tessera/internal/forward.h"

#pragma GCC visibility push(default)
namespace tessera {

class Context;

struct ProfilerOptions {
  // Events beyond this number are dropped, and the trace says how many. With 0, only the NVTX
  // ranges are emitted.
  int64_t max_events = 1'000'000;
};

// Records a context's ops, copies, collective waits and memory until the Profiler is destroyed, and
// marks ops and copies with NVTX ranges. A GPU's times are those at which the GPU did the work.
class Profiler {
 public:
  // Waits for the work queued so far, to align the devices' clocks with the host's.
  static absl::StatusOr<std::unique_ptr<Profiler>> Start(Context& context,
                                                         const ProfilerOptions& options = {});
  ~Profiler();

  // Writes the events so far as a Chrome trace, which Perfetto opens. Waits for the recorded work.
  absl::Status Save(const std::string& path) const;

 private:
  explicit Profiler(std::shared_ptr<internal::Timeline> timeline)
      : timeline_(std::move(timeline)) {}

  const std::shared_ptr<internal::Timeline> timeline_;
};

}  // namespace tessera
#pragma GCC visibility pop
