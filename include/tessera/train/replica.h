#pragma once

#include <string>

#include "tessera/autodiff/variable.h"
#include "tessera/train/precision.h"

#pragma GCC visibility push(default)
namespace tessera {

// One copy of the model, on one device.
struct Replica {
  int index = 0;  // Within this process.
  int rank = 0;   // Within the job.
  std::string device{};
  Precision precision{};
  bool training = true;
  // Seeded differently for each rank, and saved in checkpoints.
  Generator random;
};

// The replica whose step this thread is running, or null outside Strategy::Run. The Strategy owns
// it.
const Replica* CurrentReplica();

// Under mixed precision, casts a floating `x` to Precision::mixed. Otherwise returns `x`.
Tensor Autocast(const Tensor& x);

}  // namespace tessera
#pragma GCC visibility pop
