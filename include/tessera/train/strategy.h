#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "tessera/collective/group.h"
#include "tessera/internal/forward.h"
#include "tessera/train/devices.h"
#include "tessera/train/optimizer.h"
#include "tessera/train/replica.h"
#include "tessera/train/safetensors.h"

#pragma GCC visibility push(default)
namespace tessera {

struct StrategyOptions {
  std::string accelerator = "auto";
  DeviceRequest devices = "auto";
  // "single_device", "data_parallel" (a thread for each device), "ddp" (a process for each device,
  // started by a launcher) or "ddp_spawn" (the same, but the strategy starts the processes). "auto"
  // picks among the first three.
  std::string name = "auto";
  // The number of hosts. Under a launcher, it is only checked against the job.
  std::optional<int> num_nodes{};
  std::string precision = "32-true";
  // Seeds the initial weights, the replicas' random numbers and the order of the data.
  uint64_t seed = 0;
  // Gradients are reduced in buckets of about this size, while the backward pass runs.
  int64_t bucket_bytes = MiB(8);
  // How long a replica waits for the others, including while rank 0 saves a checkpoint.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  // By default, the result of DetectCluster.
  std::optional<Cluster> cluster{};
  // The device on which the model is initialized, and to which TearDown returns it. The default is
  // CPU:0, or this process's first device if `devices` gives labels.
  std::string home_device{};
  // Limits on each element of a step's gradients, and then on the L2 norm of all together.
  std::optional<double> clip_gradient_value{};
  std::optional<double> clip_gradient_norm{};
};

// Runs one model on a set of devices, keeping the replicas bit-identical. In a job, every process
// makes the same calls in the same order. The context must outlive the strategy. Use a strategy
// from one thread.
class Strategy {
 public:
  // In a multi-process job, blocks until the other processes have joined.
  static absl::StatusOr<std::unique_ptr<Strategy>> Create(Context& context,
                                                          const StrategyOptions& options = {});
  // Calls TearDown, and ignores its errors.
  ~Strategy();

  const std::string& name() const;
  // This process's devices, in rank order.
  const std::vector<std::string>& devices() const;
  const std::string& root_device() const;
  // The number of replicas in all processes, and the rank of this process's first replica.
  int world_size() const;
  int first_rank() const;
  const Precision& precision() const;

  // Initializes the model if need be, and gives each device a copy of rank 0's parameters.
  absl::Status SetUp(const Module& model);
  // Adds an optimizer for Step to apply. Its parameters must belong to the model, and to no other
  // attached optimizer.
  absl::Status Attach(const Optimizer& optimizer);
  const std::vector<Optimizer>& optimizers() const;
  // Waits for the devices, moves the model and the optimizers to the home device, and releases the
  // devices' idle memory.
  absl::Status TearDown();

  // Calls `step` concurrently for each of this process's replicas, each on its own thread and under
  // its device's scope, and blocks until all have returned. An error or an exception in one replica
  // fails the others. After a failure within one process, the next Run continues from the first
  // replica's state; a multi-process job needs a new SetUp. After a training Run, each parameter
  // that is not trainable has the value from the lowest rank that changed it.
  absl::Status Run(const std::function<absl::Status(const Replica&)>& step, bool training = true);
  // Call within Run. Takes one optimizer step on the sum, over all replicas and all i, of
  // `weights[i]` times `loss(i)`. A replica that has no batch passes empty `weights`. Step may be
  // called inside a Function.
  absl::Status Step(absl::Span<const double> weights, absl::FunctionRef<Tensor(size_t)> loss) const;
  // The replicas' group, for collectives within Run. Must not be called before SetUp.
  const Group& group() const;

  // A checkpoint holds the weights, the optimizers, the loss scale, the random state and `notes`.
  // Rank 0 writes the file, whole or not at all, and the other processes wait for that. Saving does
  // not change the training state. Save refuses to replace an existing file if training has
  // diverged.
  using Notes = std::map<std::string, std::string>;
  absl::Status Save(const std::string& path, const Notes& notes = {});
  // Call after SetUp. The checkpoint may come from a different set of devices. Attached optimizers
  // get the saved state and settings; if none is attached, the saved optimizers are. If the file
  // does not match the model or the optimizers, nothing changes.
  absl::StatusOr<Notes> Load(const std::string& path);

 private:
  friend struct internal::Access;

  Strategy();

  std::unique_ptr<internal::StrategyState> state_;
};

}  // namespace tessera
#pragma GCC visibility pop
