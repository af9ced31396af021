// How a process learns of the `tessera run` that it is part of.
#pragma once

#include <optional>

#include "tessera/device/registry/entry.h"

namespace tessera::internal::registry {

// The path of the run's entry.
inline constexpr char kRunVariable[] = "TESSERA_RUN";
// The entry's initial contents, so that the budget still applies if the file is damaged or deleted.
inline constexpr char kRunEntryVariable[] = "TESSERA_RUN_ENTRY";

bool IsInsideRun();
// The run's current entry, or its initial entry if the file cannot be read. Absent outside a run.
std::optional<Entry> EnclosingRun();
// The run's slice of a card. Absent outside a run, and for a run without a card.
std::optional<Slice> EnclosingRunsCard();

}  // namespace tessera::internal::registry
