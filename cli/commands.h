#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tessera::cli {

// The resources that `run` gives its program, and that `launch` gives each rank.
struct Budgets {
  bool operator==(const Budgets&) const = default;
  bool needs_card() const { return memory || reserve || sms || gpu; }

  std::optional<std::string> label;
  std::optional<std::string> memory;
  std::optional<std::string> reserve;
  std::optional<int> sms;
  std::optional<std::string> cores;
  std::optional<int> gpu;
};

struct Flags {
  std::string config_path;
  std::vector<std::string> splits;
  std::optional<std::string> visible;
  bool growth = false;
  std::optional<std::string> emulate_gpus;
  std::vector<std::string> plugins;
  bool json = false;

  std::optional<std::string> machine_path;
  std::optional<std::string> tf_proto;  // Empty for standard output.

  std::optional<std::string> watch;
  int samples = 0;
  bool csv = false;
  bool prometheus = false;

  std::string launcher;
  int ranks = 0;
  std::chrono::seconds grace{30};
  std::vector<std::string> program;

  Budgets budgets;
  std::optional<int> pid;

  std::string model_path;
  std::optional<std::string> inputs_path;
  std::optional<std::string> outputs_path;
  std::string device;
  std::string dtype;
  int repeat = 1;
};

// The subcommands. INVALID_ARGUMENT means a mistake by the user, and gives the exit status 2.
absl::Status Devices(const Flags& flags);
absl::Status ShowPlan(const Flags& flags);
absl::Status Check(const Flags& flags);
absl::Status Infer(const Flags& flags);
absl::Status Stats(const Flags& flags);
absl::Status ShowCluster(const Flags& flags);
absl::Status Launch(const Flags& flags);
// Does not return on success, because it execs the program.
absl::Status Run(const Flags& flags);
absl::Status Resize(const Flags& flags);

}  // namespace tessera::cli
