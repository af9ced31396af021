// A run's folder, and the checkpoints that the Trainer keeps in it.
#pragma once

#include <optional>
#include <string>

#include "tessera/train/trainer/run_state.h"

namespace tessera::internal {

inline constexpr char kLastCheckpoint[] = "last.safetensors";
inline constexpr char kBestCheckpoint[] = "best.safetensors";

std::string StepCheckpoint(int64_t step);

// Makes the next free run_N under `root`.
absl::StatusOr<std::string> NewRunFolder(const std::string& root);

// Returns the folder of `checkpoint` if the `saved` run may resume in it. It must be the run's own
// folder under `root`, and must hold no later progress that resuming would overwrite.
std::optional<std::string> FolderToResumeIn(const std::string& checkpoint, const RunState& saved,
                                            const std::string& root);

// The value of `metric` in the folder's best checkpoint, if there is one.
std::optional<double> BestValueIn(const std::string& folder, const std::string& metric);

// Removes all of the folder's step checkpoints but the latest `count`.
absl::Status KeepLatestSteps(const std::string& folder, int count);

}  // namespace tessera::internal
