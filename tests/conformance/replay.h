// Replays the cases that FORMAT.md describes, through the public API.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "tessera/tessera.h"

namespace tessera::conformance {

using Json = nlohmann::json;

struct Settings {
  std::string device_type = "CPU";  // Where ops and collectives run.
  std::string folder{};             // Of the file being replayed.
  std::optional<Plugin> plugin{};
  // Whether a case of one op runs in a Function that has captured its inputs. A compiler then sees
  // them as constants, and may compute the result with code of its own.
  bool captures_inputs = false;
};

// A case that fails, or that cannot be run, throws.
struct Mismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void ReplayConfig(const Json& test);
void ReplayConfigProto(const Json& test, const Settings& settings);
void ReplayPlacement(const Json& test);
void ReplayCluster(const Json& test);
void ReplayDevices(const Json& test);
void ReplayPrecision(const Json& test);
void ReplayOp(const Json& test, const Settings& settings);
void ReplayGradient(const Json& test, const Settings& settings);
void ReplayCollective(const Json& test, const Settings& settings);

void Require(const absl::Status& status);
// `expected` has a "result" or an "error", or neither.
void Compare(const absl::StatusOr<Json>& got, const Json& expected, const std::string& what);
// Whether `expected` has an "error". Throws if `status` says otherwise.
bool CompareStatus(const absl::Status& status, const Json& expected, const std::string& what);

// `count` logical devices of the type under test.
std::unique_ptr<Context> MakeContext(const Settings& settings, int count);
// A case's "/CPU:1" as that device of the type under test.
std::string DeviceFor(const Settings& settings, const std::string& name);

DType ToDType(const Json& name);
// On the current scope's device.
Tensor ToTensor(const Json& tensor);
void CompareTensor(const Tensor& got, const Json& want, const std::string& what);

}  // namespace tessera::conformance
