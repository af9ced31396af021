#pragma once

#include "tessera/train/strategy.h"

namespace tessera::internal {

// Reads a checkpoint's notes, and none of its tensors.
absl::StatusOr<Strategy::Notes> ReadNotes(const std::string& path);

}  // namespace tessera::internal
