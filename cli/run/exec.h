// Starting other programs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tessera::cli {

// Execs the program. On failure, prints the reason and exits as a shell would, with 126 or 127.
[[noreturn]] void Exec(std::vector<std::string> program);

// Calls `body` in a child process that has its own session and none of this process's descriptors.
// Returns the result of `body`, or nothing if the child could not start or ended without one.
std::optional<std::string> CallInChild(const std::function<std::string()>& body);

}  // namespace tessera::cli
