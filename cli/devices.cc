#include "cli/setup.h"
#include "tessera/base/status.h"
#include "tessera/base/table.h"
#include "tessera/collective/network/transport.h"
#include "tessera/config/selection.h"
#include "tessera/device/cuda/cuda_platform.h"
#include "tessera/graph/codegen/cuda/compiler.h"

namespace tessera::cli {
namespace {

std::string ComputeOf(const PhysicalDevice& device) {
  if (!device.cores.empty()) {
    return absl::StrCat(
        device.cores.size(), " cores (", internal::FormatNumberList(device.cores), ")",
        device.threads < std::ssize(device.cores) ? absl::StrCat(", quota of ", device.threads)
                                                  : "");
  }
  if (device.sm_count == 0) return "";
  return absl::StrCat(
      device.sm_count, " SMs",
      device.sm_groups > 0 ? absl::StrCat(" in groups of ", device.sm_granularity) : "");
}

std::string DescribeLibraries() {
  const std::pair<std::string, absl::StatusOr<std::string>> libraries[] = {
      {"CUDA driver", internal::LocateCudaDriver()},
      {"cuBLAS", internal::LocateCublas()},
      {"cuDNN", internal::LocateCudnn()},
      {"NVRTC", internal::LocateNvrtc()},
      {"NCCL", internal::LocateNccl()},
      {"UCC", internal::LocateUcc()}};
  std::vector<internal::TableRow> rows = {{"LIBRARY", "FILE"}};
  for (const auto& [name, path] : libraries) {
    rows.push_back({name, path.ok() ? *path : absl::StrCat("none: ", path.status().message())});
  }
  const bool cannot_fuse = internal::LocateCudaDriver().ok() && !internal::LocateNvrtc().ok();
  return absl::StrCat(internal::FormatTable(rows),
                      cannot_fuse ? "\nWithout NVRTC, functions and models run unfused on a card, "
                                    "often at half the speed. Install it, or set CUDA_HOME.\n"
                                  : "");
}

}  // namespace

absl::Status Devices(const Flags& flags) {
  TESSERA_ASSIGN_OR_RETURN(const Setup setup, Prepare(flags));
  if (flags.json) return Print(MachineToJson(setup.machine));
  std::vector<internal::TableRow> rows = {
      {"PHYSICAL DEVICE", "MODEL", "MEMORY", "COMPUTE", "UUID"}};
  for (const PhysicalDevice& device : setup.machine.devices) {
    rows.push_back({device.name, device.model, FormatBytes(device.memory_bytes), ComputeOf(device),
                    device.uuid});
  }
  std::string text = internal::FormatTable(rows);
  for (const std::string& note : setup.machine.notes) {
    absl::StrAppend(&text, "\n", note, "\nTo work without one, add --emulate-gpus 2x16GiB.\n");
  }
  return Print(absl::StrCat(text, "\n", DescribeLibraries()));
}

}  // namespace tessera::cli
