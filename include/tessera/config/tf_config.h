// TensorFlow's ConfigProto, in and out.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/config/config.h"
#include "tessera/config/machine.h"

#pragma GCC visibility push(default)
namespace tessera {

// The fields of a ConfigProto that concern devices, under TensorFlow's names and unvalidated.
struct TfConfig {
  struct VirtualDevices {
    bool operator==(const VirtualDevices&) const = default;

    std::vector<float> memory_limit_mb{};
    std::vector<int> priority{};
    std::vector<int> device_ordinal{};
  };
  enum class Format { kBinary, kText };

  // Skips TensorFlow's fields that are not below; in text, any other key is an error. `source`
  // names the bytes in error messages.
  static absl::StatusOr<TfConfig> Parse(std::string_view bytes, Format format,
                                        std::string_view source = "ConfigProto");
  // A file named *.pb or *.binpb is binary; any other is text.
  static absl::StatusOr<TfConfig> Load(const std::string& path);
  static Format FormatOf(std::string_view path);
  std::string Serialize(Format format) const;

  bool operator==(const TfConfig&) const = default;

  std::map<std::string, int> device_count{};
  int intra_op_parallelism_threads = 0;
  int inter_op_parallelism_threads = 0;
  bool allow_soft_placement = false;
  bool log_device_placement = false;
  double per_process_gpu_memory_fraction = 0;
  bool allow_growth = false;
  std::string visible_device_list{};
  std::vector<VirtualDevices> virtual_devices{};  // One for each visible GPU, or none.
  int num_virtual_devices_per_gpu = 0;
};

// Translates `tf` into the config that has the same effect on `machine` as `tf` has in TensorFlow.
absl::StatusOr<Config> ImportTfConfig(const TfConfig& tf, const Machine& machine);

struct TfExport {
  TfConfig config{};
  // Each setting that was dropped, or that TensorFlow treats differently.
  std::vector<std::string> notes{};
};

absl::StatusOr<TfExport> ExportTfConfig(const Config& config, const Machine& machine);

}  // namespace tessera
#pragma GCC visibility pop
