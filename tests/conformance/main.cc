#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/selection.h"
#include "tessera/device/pjrt/plugin_platform.h"
#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

void Replay(const Json& test, const Settings& settings) {
  const std::string kind = test.value("kind", "");
  if (test.contains("machine")) return ReplayConfig(test);
  if (test.contains("file")) return ReplayConfigProto(test, settings);
  if (test.contains("members")) return ReplayCollective(test, settings);
  if (test.contains("target")) return ReplayGradient(test, settings);
  if (test.contains("op") && kind.empty()) return ReplayOp(test, settings);
  if (kind == "cluster") return ReplayCluster(test);
  if (kind == "devices") return ReplayDevices(test);
  if (kind == "precision") return ReplayPrecision(test);
  if (kind == "parse" || kind == "merge" || kind == "place" || kind == "copy") {
    return ReplayPlacement(test);
  }
  throw Mismatch("cannot run a case of kind \"" + kind + "\"");
}

struct Tally {
  void Fail(const std::string& name, const std::string& cause) {
    ++failed;
    std::cout << "FAIL " << name << ": " << cause << "\n";
  }
  int passed = 0;
  int failed = 0;
};

void ReplayFile(const std::string& path, Settings settings, Tally& tally) {
  settings.folder = std::filesystem::absolute(path).parent_path();
  std::ifstream file(path);
  const int before = tally.passed + tally.failed;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    std::string name = path + ":" + std::to_string(++number);
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    try {
      const Json test = Json::parse(line);
      name = test.at("name");
      Replay(test, settings);
      ++tally.passed;
    } catch (const std::exception& error) {
      tally.Fail(name, error.what());
    }
  }
  if (tally.passed + tally.failed == before) tally.Fail(path, "it is unreadable or holds no case");
}

struct Request {
  Settings settings;
  std::vector<std::string> files;
};

absl::StatusOr<Request> ParseArguments(const std::vector<std::string>& arguments) {
  Request request;
  std::map<std::string, std::string> flags;
  for (size_t i = 0; i < arguments.size(); ++i) {
    auto [name, value] =
        std::pair<std::string, std::string>(absl::StrSplit(arguments[i], absl::MaxSplits('=', 1)));
    if (arguments[i] == "--captured") {
      request.settings.captures_inputs = true;
      continue;
    }
    if (name != "--device" && name != "--plugin") {
      request.files.push_back(internal::UserPath(arguments[i]));
      continue;
    }
    if (name == arguments[i] && i + 1 < arguments.size()) value = arguments[++i];
    flags[name] = value;
  }
  Settings& settings = request.settings;
  if (flags.contains("--plugin")) {
    TESSERA_ASSIGN_OR_RETURN(settings.plugin, internal::ParsePluginFlag(flags["--plugin"]));
    TESSERA_RETURN_IF_ERROR(internal::LoadPluginPlatform(*settings.plugin).status());
    settings.device_type = settings.plugin->type;
  }
  if (flags.contains("--device")) settings.device_type = absl::AsciiStrToUpper(flags["--device"]);
  const std::string& type = settings.device_type;
  if (type != "CPU" && type != "GPU" && (!settings.plugin || type != settings.plugin->type)) {
    return internal::Invalid("there is no type of device ", type, ".");
  }
  if (request.files.empty()) return internal::Invalid("no file is named.");
  return request;
}

int Main(const std::vector<std::string>& arguments) {
  const absl::StatusOr<Request> request = ParseArguments(arguments);
  if (!request.ok()) {
    std::cerr << "replay: " << request.status().message() << "\n"
              << "Usage: replay [--plugin TYPE=PATH] [--device CPU|GPU|TYPE] [--captured] FILE...\n"
                 "For an emulated GPU, set TESSERA_EMULATE_GPUS=16GiB.\n";
    return 2;
  }
  const auto& [settings, files] = *request;
  Tally tally;
  for (const std::string& path : files) ReplayFile(path, settings, tally);
  std::cout << tally.passed << " passed, " << tally.failed << " failed\n";
  return tally.failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace tessera::conformance

int main(int argc, char** argv) { return tessera::conformance::Main({argv + 1, argv + argc}); }
