// From flags, files and the environment to a context and a config.
#pragma once

#include <memory>

#include "cli/commands.h"
#include "tessera/tessera.h"

namespace tessera::cli {

struct Setup {
  std::unique_ptr<Context> context;  // Has the plug-ins loaded, but no other settings applied.
  Machine machine;
  Config config;
  DevicePlan plan;
};

// Any failure is INVALID_ARGUMENT.
absl::StatusOr<Setup> Prepare(const Flags& flags);
// Prepares, configures and initializes.
absl::StatusOr<std::unique_ptr<Context>> Start(const Flags& flags);

// Writes to standard output, and fails if that does.
absl::Status Print(std::string_view text);
// Writes a remark to standard error.
void Note(std::string_view text);
std::string DeviceTable(const std::vector<LogicalDevice>& devices);

}  // namespace tessera::cli
