#include "tessera/config/any_config.h"

#include "absl/strings/str_split.h"
#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/proto/config.pb.h"
#include "tessera/config/proto/tf_config.pb.h"
#include "tessera/config/tf_config.h"

namespace tessera::internal {

bool IsTfConfigFile(const std::string& path, std::string_view bytes) {
  if (TfConfig::FormatOf(path) == TfConfig::Format::kBinary) return true;
  const std::string text = DecodeText(bytes).value_or("");
  const ForkGuard guard;  // Protobuf builds its descriptors on first use, under locks.
  const google::protobuf::Descriptor& ours = *proto::Config::descriptor();
  const google::protobuf::Descriptor& theirs = *proto::tf::ConfigProto::descriptor();
  bool has_theirs = false;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    // Quotes are not separators, so a quoted JSON key never matches a field name.
    for (const std::string_view word : absl::StrSplit(
             line.substr(0, line.find('#')), absl::ByAnyChar(" \t:,;{}<>[]"), absl::SkipEmpty())) {
      // A file with keys of both schemas is read as a tessera config. `version` does not count,
      // because it is also the name of a field nested inside ConfigProto.
      if (ours.FindFieldByName(word) != nullptr && word != "version") return false;
      has_theirs |= theirs.FindFieldByName(word) != nullptr;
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
