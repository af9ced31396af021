#include "tessera/config/any_config.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/tf_config.h"

namespace tessera::internal {

bool IsTfConfigFile(const std::string& path, std::string_view bytes) {
  if (TfConfig::FormatOf(path) == TfConfig::Format::kBinary) return true;
  const std::string text = DecodeText(bytes).value_or("");
  constexpr std::string_view kTheirs[] = {"gpu_options",
                                          "device_count",
                                          "allow_soft_placement",
                                          "log_device_placement",
                                          "intra_op_parallelism_threads",
                                          "inter_op_parallelism_threads",
                                          "graph_options",
                                          "cluster_def"};
  constexpr std::string_view kOurs[] = {"devices",       "soft_placement",   "device_policy",
                                        "log_placement", "intra_op_threads", "inter_op_threads"};
  bool has_theirs = false;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    // Quotes stay on their words, so nothing in JSON matches.
    for (const std::string_view word : absl::StrSplit(
             line.substr(0, line.find('#')), absl::ByAnyChar(" \t:,;{}<>[]"), absl::SkipEmpty())) {
      // With keys of both, it is read as ours, so that the stray key is reported and not skipped.
      if (std::ranges::count(kOurs, word) > 0) return false;
      has_theirs |= std::ranges::count(kTheirs, word) > 0;
    }
  }
  return has_theirs;
}

absl::StatusOr<Config> LoadAnyConfig(const std::string& path, const Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  if (!IsTfConfigFile(path, bytes)) return ParseConfig(bytes, path);
  TESSERA_ASSIGN_OR_RETURN(const TfConfig tf,
                           TfConfig::Parse(bytes, TfConfig::FormatOf(path), path));
  TESSERA_ASSIGN_OR_RETURN(Config config, At(path, ImportTfConfig(tf, machine)));
  for (DeviceConfig& entry : config.devices) entry.origin = path;
  return config;
}

}  // namespace tessera::internal
