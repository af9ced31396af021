// Converts between TensorFlow's ConfigProto and a tessera Config, in both directions.
#include "tessera/config/tf_config.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"
#include "tessera/config/tf_mirror.h"

namespace tessera {
namespace internal {
namespace {

int DeviceCount(const TfConfig& tf, const std::string& type, int by_default) {
  const auto found = tf.device_count.find(type);
  return found == tf.device_count.end() ? by_default : found->second;
}

// The GPUs that TensorFlow would use, in its order.
absl::StatusOr<std::vector<const PhysicalDevice*>> UsedGpus(const TfConfig& tf,
                                                            const Machine& machine) {
  std::vector<const PhysicalDevice*> gpus;
  const int most = DeviceCount(tf, "GPU", kMaxVirtualDevices);
  if (most < 0) return Invalid("device_count has ", most, " GPUs. Give 0 or more.");
  if (most == 0) return gpus;
  for (const std::string_view item :
       absl::StrSplit(tf.visible_device_list, ',', absl::SkipWhitespace())) {
    TESSERA_ASSIGN_OR_RETURN(
        const int position,
        At("visible_device_list", FindPhysicalDevice(absl::StrCat("GPU:", item), machine)));
    if (std::ranges::count(gpus, &machine.devices[position]) > 0) {
      return Invalid("visible_device_list names GPU ", item, " twice. Name it once.");
    }
    gpus.push_back(&machine.devices[position]);
  }
  if (gpus.empty()) {
    for (const PhysicalDevice& device : machine.devices) {
      if (device.type == "GPU") gpus.push_back(&device);
    }
  }
  if (std::ssize(gpus) > most) gpus.resize(most);
  return gpus;
}

absl::StatusOr<std::vector<VirtualDevice>> ImportSplit(const TfConfig::VirtualDevices& split) {
  const size_t count = split.memory_limit_mb.size();
  TESSERA_RETURN_IF_ERROR(CheckDeviceCount("virtual devices", count));
  for (const std::vector<int>* list : {&split.priority, &split.device_ordinal}) {
    if (!list->empty() && list->size() != count) {
      return Invalid("priority and device_ordinal need one value for each memory_limit_mb, or ",
                     "none. Make the lists equally long.");
    }
  }
  std::vector<VirtualDevice> slices(count);
  for (size_t i = 0; i < count; ++i) {
    const float mb = split.memory_limit_mb[i];
    if (!(mb > 0 && mb < 0x1p40f)) {
      return Invalid("memory_limit_mb is ", mb, ". Give a memory limit above 0 that fits the GPU.");
    }
    slices[i].memory_limit = MiB(mb);
    if (!split.priority.empty()) slices[i].priority = split.priority[i];
    if (!split.device_ordinal.empty()) slices[i].ordinal = split.device_ordinal[i];
  }
  return slices;
}

// The slices that the memory fraction and num_virtual_devices_per_gpu make of one card.
absl::StatusOr<std::vector<VirtualDevice>> ImportEqualShares(const TfConfig& tf,
                                                             const PhysicalDevice& gpu) {
  const double fraction = tf.per_process_gpu_memory_fraction;
  if (!(fraction >= 0 && fraction <= 1)) {
    return Invalid("per_process_gpu_memory_fraction is ", fraction, ". Give 0 to 1.");
  }
  const int count = tf.num_virtual_devices_per_gpu;
  if (count < 0 || count > kMaxVirtualDevices) {
    return Invalid("num_virtual_devices_per_gpu is ", count, ". Give 0 to ", kMaxVirtualDevices,
                   ".");
  }
  if (fraction == 0 && count <= 1) return std::vector<VirtualDevice>();
  const int64_t total =
      std::min(MemorySize::Percent(fraction == 0 ? 100 : fraction * 100).BytesOf(gpu.memory_bytes),
               gpu.memory_bytes - gpu.driver_overhead_bytes);
  VirtualDevice slice = {.memory_limit = total / std::max(count, 1)};
  if (tf.allow_growth) slice.memory_reserve = MiB(0);
  return std::vector<VirtualDevice>(std::max(count, 1), slice);
}

absl::Status ImportGpus(const TfConfig& tf, const Machine& machine, Config& config) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<const PhysicalDevice*> gpus, UsedGpus(tf, machine));
  if (DeviceCount(tf, "GPU", 1) != 0 && !tf.virtual_devices.empty() &&
      tf.virtual_devices.size() != gpus.size()) {
    return Invalid("virtual_devices has ", tf.virtual_devices.size(), " entries, but ", gpus.size(),
                   " GPUs are visible. Give one entry for each GPU in visible_device_list.");
  }
  config.devices.push_back({.name = "GPU:*", .visible = false});
  size_t slices = 0;
  for (int i = 0; i < std::ssize(gpus); ++i) {
    DeviceConfig entry = {.name = ShortName(*gpus[i]), .visible = true};
    if (!std::ranges::is_sorted(gpus)) entry.order = i;
    if (!tf.virtual_devices.empty()) {
      TESSERA_ASSIGN_OR_RETURN(entry.virtual_devices, At(absl::StrCat("virtual_devices[", i, "]"),
                                                         ImportSplit(tf.virtual_devices[i])));
    }
    if (entry.virtual_devices.empty()) {
      TESSERA_ASSIGN_OR_RETURN(entry.virtual_devices, ImportEqualShares(tf, *gpus[i]));
    }
    slices += entry.virtual_devices.size();
    TESSERA_RETURN_IF_ERROR(CheckDeviceCount("virtual devices", slices));
    // An absent allow_growth also reads as false, so false is imported as unset.
    if (entry.virtual_devices.empty() && tf.allow_growth) entry.memory_growth = true;
    config.devices.push_back(std::move(entry));
  }
  return absl::OkStatus();
}

void NoteDropped(const PhysicalDevice& device, const DeviceConfig& entry,
                 std::vector<std::string>& notes) {
  const auto note = [&](std::string_view setting, auto is_set) {
    if (std::ranges::any_of(entry.virtual_devices, is_set)) {
      notes.push_back(
          absl::StrCat(entry.name, ": ", setting, " is dropped; ConfigProto has no such setting."));
    }
  };
  note("label", [](const VirtualDevice& slice) { return !slice.label.empty(); });
  note("memory_reserve", [](const VirtualDevice& slice) { return !!slice.memory_reserve; });
  note("sm_count", [](const VirtualDevice& slice) { return !!slice.sm_count; });
  note("cores", [](const VirtualDevice& slice) { return !slice.cores.empty(); });
  note("memory_limit",
       [&](const VirtualDevice& slice) { return slice.memory_limit && device.type != "GPU"; });
}

// TensorFlow accepts priorities for every card or for none, and likewise ordinals. This fills in
// the missing ones with 0, the default of both. A card that is not split also gets a memory limit,
// because there must be one limit for each priority or ordinal.
TfExport WithCompleteSplits(const Config& resolved, const Machine& machine, TfExport out) {
  const std::vector<int> positions = VisibleInOrder(resolved, machine, "GPU");
  using Split = TfConfig::VirtualDevices;
  std::vector<Split>& splits = out.config.virtual_devices;
  for (const auto list : {&Split::priority, &Split::device_ordinal}) {
    if (std::ranges::all_of(splits, [&](const Split& split) { return (split.*list).empty(); })) {
      continue;
    }
    for (size_t i = 0; i < splits.size(); ++i) {
      if (splits[i].memory_limit_mb.empty()) {
        const PhysicalDevice& gpu = machine.devices[positions[i]];
        const int64_t mb = (gpu.memory_bytes - gpu.driver_overhead_bytes) >> 20;
        splits[i].memory_limit_mb.push_back(static_cast<float>(mb));
        out.notes.push_back(
            absl::StrCat(ShortName(gpu), ": it gets a limit of ", mb, " MiB, since ",
                         "TensorFlow needs one beside another card's priorities ", "or ordinals."));
      }
      (splits[i].*list).resize(splits[i].memory_limit_mb.size(), 0);
    }
  }
  return out;
}

void ExportGpus(const Config& resolved, const Machine& machine, TfExport& out) {
  TfConfig& tf = out.config;
  const bool any_split = HasVirtualDevices(resolved);
  for (const int position : VisibleInOrder(resolved, machine, "GPU")) {
    const PhysicalDevice& gpu = machine.devices[position];
    const DeviceConfig& entry = resolved.devices[position];
    absl::StrAppend(&tf.visible_device_list, tf.visible_device_list.empty() ? "" : ",", gpu.index);
    tf.allow_growth = !any_split && entry.memory_growth == true;
    if (entry.virtual_devices.empty() && entry.memory_growth != false && !tf.allow_growth) {
      out.notes.push_back(absl::StrCat(entry.name, ": tessera takes its memory on demand ",
                                       "(memory_growth), but TensorFlow will take nearly all."));
    }
    if (!any_split) continue;
    TfConfig::VirtualDevices& split = tf.virtual_devices.emplace_back();
    for (const VirtualDevice& slice : entry.virtual_devices) {
      const int64_t bytes = slice.memory_limit->BytesOf(gpu.memory_bytes);
      split.memory_limit_mb.push_back(std::ldexp(static_cast<float>(bytes), -20));
      if (slice.priority) split.priority.push_back(*slice.priority);
      if (slice.ordinal) split.device_ordinal.push_back(*slice.ordinal);
    }
  }
}

absl::StatusOr<TfExport> ExportResolved(const Config& resolved, const Machine& machine) {
  TESSERA_RETURN_IF_ERROR(CheckConsistency(resolved, machine));
  TfExport out = {.config = {.device_count = {{"CPU", 0}, {"GPU", 0}},
                             .intra_op_parallelism_threads = resolved.intra_op_threads,
                             .inter_op_parallelism_threads = resolved.inter_op_threads,
                             .allow_soft_placement = resolved.soft_placement,
                             .log_device_placement = resolved.log_placement}};
  for (size_t i = 0; i < machine.devices.size(); ++i) {
    const DeviceConfig& entry = resolved.devices[i];
    if (!IsVisible(entry)) continue;
    out.config.device_count[machine.devices[i].type] +=
        std::max(1, static_cast<int>(entry.virtual_devices.size()));
    NoteDropped(machine.devices[i], entry, out.notes);
  }
  ExportGpus(resolved, machine, out);
  if (!resolved.plugins.empty()) {
    out.notes.emplace_back("plugins are dropped; ConfigProto has no such setting.");
  }
  if (resolved.machine_wide) {
    out.notes.emplace_back("machine_wide is dropped; ConfigProto has no such setting.");
  }
  if (resolved.device_policy != DevicePolicy::kSilent) {
    out.notes.emplace_back("device_policy is dropped; ConfigProto has no such setting.");
  }
  return out;
}

}  // namespace

absl::StatusOr<TfExport> MirrorTfConfig(const Config& config, const Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(const Config resolved, ResolveConfig(config, machine));
  TESSERA_ASSIGN_OR_RETURN(TfExport out, ExportResolved(resolved, machine));
  if (WithCompleteSplits(resolved, machine, out).config != out.config) {
    out.notes.emplace_back(
        "TensorFlow refuses to start with priorities or ordinals on only some cards. Set them on "
        "all, or use ExportTfConfig, which fills them in.");
  }
  return out;
}

}  // namespace internal

absl::StatusOr<Config> ImportTfConfig(const TfConfig& tf, const Machine& machine) {
  // To TensorFlow a negative inter-op count means "on the caller's thread", which is our default.
  Config config = {.soft_placement = tf.allow_soft_placement,
                   .log_placement = tf.log_device_placement,
                   .intra_op_threads = tf.intra_op_parallelism_threads,
                   .inter_op_threads = std::max(tf.inter_op_parallelism_threads, 0)};
  const int cpus = internal::DeviceCount(tf, "CPU", 1);
  if (cpus < 1 || cpus > kMaxVirtualDevices) {
    return internal::Invalid("device_count has ", cpus, " CPUs. Give 1 to ", kMaxVirtualDevices,
                             ".");
  }
  if (cpus > 1) {
    config.devices.push_back(
        {.name = "CPU:0", .virtual_devices = std::vector<VirtualDevice>(cpus)});
  }
  TESSERA_RETURN_IF_ERROR(internal::ImportGpus(tf, machine, config));
  TESSERA_RETURN_IF_ERROR(internal::ResolveConfig(config, machine).status());
  return config;
}

absl::StatusOr<TfExport> ExportTfConfig(const Config& config, const Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(const Config resolved, internal::ResolveConfig(config, machine));
  TESSERA_ASSIGN_OR_RETURN(TfExport out, internal::ExportResolved(resolved, machine));
  return internal::WithCompleteSplits(resolved, machine, std::move(out));
}

}  // namespace tessera
