// Saving parameters to a file's tensors, and loading them back.
#pragma once

#include "tessera/io/safetensors_reader.h"
#include "tessera/train/safetensors.h"

namespace tessera::internal {

// In a checkpoint, every name that is not a weight's begins with this.
inline constexpr std::string_view kStatePrefix = "tessera/";

void Store(const Parameters& parameters, const std::string& prefix, Archive& archive);

// Loads parameters from a file in two phases. The Add methods check and collect the assignments, so
// that none is made unless all are valid. Apply then reads one tensor at a time.
class Restoration {
 public:
  explicit Restoration(SafetensorsReader& file) : file_(file) {}

  // Adds the parameters that the module and the file both have, and reports the other names.
  absl::StatusOr<LoadReport> AddWeights(const Module& module);
  // Fails unless the file has every one of `parameters`.
  absl::Status Add(const Parameters& parameters, const std::string& prefix);

  // A parameter that has no value yet is loaded onto `device`. With `move`, all parameters are.
  absl::Status Apply(Context& context, Device& device, bool move = false) const;

 private:
  absl::Status Add(const Parameter& parameter, const std::string& name);
  // The names under which the file holds a parameter that has these names in the module.
  std::vector<std::string> FindAll(const std::vector<std::string>& names) const;
  absl::Status CheckAreEqual(const std::string& name, const std::string& other) const;

  SafetensorsReader& file_;
  std::vector<NamedParameter> assignments_;  // Under their names in the file.
};

// Fails unless the report is empty.
absl::Status CheckIsComplete(const LoadReport& report);

}  // namespace tessera::internal
