#pragma once

#include <deque>

#include "tessera/base/access.h"
#include "tessera/base/revision.h"
#include "tessera/base/task_queue.h"
#include "tessera/train/optimizer/loss_scaler.h"
#include "tessera/train/strategy.h"
#include "tessera/train/strategy/buffer_sync.h"
#include "tessera/train/strategy/divergence.h"

namespace tessera::internal {

// The devices that this process trains on, and its place among the job's processes.
struct Layout {
  std::string name;
  std::vector<std::string> devices;
  std::string root_device;
  std::string home;
  int processes = 1;
  int process = 0;
};
// Splits the CPU, spawns ranks and joins the job, as need be.
absl::StatusOr<Layout> ChooseLayout(Context& context, const StrategyOptions& options);

// Purposes for DeriveSeed. A replica uses kReplicaSeeds plus twice its rank, and its evaluator the
// number after that.
inline constexpr uint64_t kDataSeed = 0;
inline constexpr uint64_t kReplicaSeeds = 1;

struct StrategyState {
  absl::Status CheckSetUp() const;
  // Each returns the values of all processes, in rank order. Every process must make the call.
  absl::StatusOr<std::vector<int64_t>> GatherNumbers(int64_t own) const;
  absl::StatusOr<std::vector<std::string>> GatherTexts(const std::string& own) const;
  // Every process must call this. Returns `own` if that is an error, or else the first error of any
  // other process.
  absl::Status AgreeOnStatus(const absl::Status& own) const;
  // Makes `with` the optimizers, and plans the gradient buckets.
  absl::Status SetOptimizers(std::vector<Optimizer> with);

  Context* context = nullptr;
  StrategyOptions options;
  Precision precision;
  Layout layout;

  // Advances when any of the following is replaced.
  Revision revision;
  // These last until the next SetUp.
  std::optional<Module> model;
  std::optional<Group> group;
  std::vector<Optimizer> optimizers;
  std::optional<LossScaler> scaler;
  std::vector<Replica> replicas;
  // The replicas for validation. They have their own generators, so that validating does not change
  // the random numbers that training draws.
  std::vector<Replica> evaluators;
  BufferSync buffers;
  DivergenceCheck divergence;
  bool on_devices = false;
  // A Run has failed, so the group may be aborted and the replicas may differ.
  bool needs_resync = false;

  // The parameters of all optimizers, concatenated in order.
  std::vector<Parameter> trained;
  std::vector<size_t> bucket_begins;
  // How long the replicas' threads spin before they sleep. Replicas on GPUs synchronize three times
  // in a step, and waking a sleeping thread can take as long as the step itself.
  std::chrono::microseconds spin_time{0};
  std::atomic<int64_t> runs = 0;
  // One for each replica except the first, which runs on the caller's thread.
  std::deque<TaskQueue> threads;
};

}  // namespace tessera::internal
