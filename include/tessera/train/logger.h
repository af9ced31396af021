#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"

#pragma GCC visibility push(default)
namespace tessera {

using Scalars = std::map<std::string, double>;

// Receives a Trainer's metrics. Only rank 0 calls a logger, and an error ends the run.
class Logger {
 public:
  virtual ~Logger() = default;
  // `folder` is the run's folder, and may not exist yet. On resuming, it holds the earlier logs.
  virtual absl::Status Open(const std::string& /*folder*/) { return absl::OkStatus(); }
  // `step` counts the optimizer's steps so far.
  virtual absl::Status Log(int64_t step, const Scalars& scalars) = 0;
  // Called after Open when a run resumes in its existing folder. The checkpoint was saved after
  // `logs` calls of Log with `step`. Anything logged after that point will be logged again, so the
  // logger should drop it.
  virtual absl::Status RewindTo(int64_t /*step*/, int64_t /*logs*/) { return absl::OkStatus(); }
};

// Appends to metrics.csv, with a column for each name.
std::shared_ptr<Logger> MakeCsvLogger();
// Writes an event file for `tensorboard --logdir`.
std::shared_ptr<Logger> MakeTensorBoardLogger();

}  // namespace tessera
#pragma GCC visibility pop
