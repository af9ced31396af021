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

// Which devices a process trains on, and with whom.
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

// Purposes for DeriveSeed. A replica's is kReplicaSeeds plus twice its rank.
inline constexpr uint64_t kDataSeed = 0;
inline constexpr uint64_t kReplicaSeeds = 1;

struct StrategyState {
  absl::Status CheckSetUp() const;
  // Every process's, in rank order.
  absl::StatusOr<std::vector<int64_t>> GatherNumbers(int64_t own) const;
  absl::StatusOr<std::vector<std::string>> GatherTexts(const std::string& own) const;
  // The first error of any process.
  absl::Status Agree(const absl::Status& own) const;
  // Takes `with` as the optimizers, and plans the buckets.
  absl::Status Adopt(std::vector<Optimizer> with);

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
  // With random numbers of their own, so that validating does not change what training draws.
  std::vector<Replica> evaluators;
  BufferSync buffers;
  DivergenceCheck divergence;
  bool on_devices = false;
  // A Run has failed, so the group may be aborted and the replicas may differ.
  bool needs_repair = false;

  // All that the optimizers hold, one after another.
  std::vector<Parameter> trained;
  std::vector<size_t> bucket_begins;
  // Whether the replicas' threads spin for a moment before they sleep. See SpinUntil.
  bool spins = false;
  std::atomic<int64_t> runs = 0;
  // For each replica but the first, which runs on the caller's.
  std::deque<TaskQueue> threads;
};

}  // namespace tessera::internal
