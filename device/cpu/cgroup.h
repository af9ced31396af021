#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tessera::internal {

struct CgroupLimits {
  std::optional<double> cpus{};
  std::optional<int64_t> memory_bytes{};
};

// The tightest limits of this process's cgroup and its ancestors, under cgroup v1, v2 or a mix.
// `root` is put before every path.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

// The host's memory, or as much of it as the cgroup allows.
int64_t UsableHostBytes();

}  // namespace tessera::internal
