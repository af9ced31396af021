// Claiming a part of the machine for a program, and putting a process into it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/commands.h"
#include "tessera/device/registry/entry_file.h"

namespace tessera::cli {

// One program's claim in the registry. The claim is held by a descriptor that the program and its
// children inherit, so it is released when the last of them exits.
class Share {
 public:
  Share(internal::registry::Entry entry, internal::registry::Descriptor hold, std::string stand_in)
      : entry_(std::move(entry)), hold_(std::move(hold)), stand_in_(std::move(stand_in)) {}

  // Prepares this process for exec: pins it, sets its environment, and passes the descriptor on.
  absl::Status Enter();
  // Closes the parent's copy of the descriptor after the fork.
  void CloseInParent() { hold_ = internal::registry::Descriptor(); }
  void DisableMps() { entry_.mps_folder.clear(); }

 private:
  void SetEnvironment() const;

  internal::registry::Entry entry_;
  internal::registry::Descriptor hold_;
  std::string stand_in_;  // Empty without a card.
};

// Claims one share for `run`, or one for each rank: either all of them or none. Starts MPS if the
// shares need it.
absl::StatusOr<std::vector<Share>> ClaimShares(const Budgets& budgets,
                                               const std::vector<std::string>& program,
                                               std::optional<int> ranks = std::nullopt);

}  // namespace tessera::cli
