// Reading a launcher's environment variables.
#pragma once

#include <optional>
#include <string>

#include "tessera/config/cluster.h"

namespace tessera::internal {

inline constexpr int kMaxRanks = 1 << 16;

// Reads environment variables, and records which ones were read and the first error. After an error
// the getters return harmless values, so the caller need only check status() at the end.
class LauncherVariables {
 public:
  explicit LauncherVariables(const Environment& environment) : environment_(environment) {}

  bool Has(const char* name);
  // The first of `names` that is set, or else the last.
  const char* FirstOf(std::initializer_list<const char*> names);
  // Without `otherwise`, the variable is required.
  std::string Text(const char* name, const std::optional<std::string>& otherwise = {});
  int Number(const char* name, std::optional<int> otherwise = {}, int low = 0,
             int high = kMaxRanks);
  int Port(const char* name, std::optional<int> otherwise = {});
  // The last digits of a job's number.
  int LastDigits(const char* name, size_t digits);
  // The variable's value, or 0 if it is unset or not a number. Never records an error.
  int64_t NumberOrZero(const char* name);

  void Fail(const absl::Status& mistake) { status_.Update(mistake); }
  const absl::Status& status() const { return status_; }
  const Environment& evidence() const { return evidence_; }

 private:
  const Environment& environment_;
  Environment evidence_;
  absl::Status status_;
};

}  // namespace tessera::internal
