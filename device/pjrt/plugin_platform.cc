#include "tessera/device/pjrt/plugin_platform.h"

#include "tessera/base/status.h"
#include "tessera/device/cpu/cgroup.h"
#include "tessera/device/pjrt/plugin_backend.h"

namespace tessera::internal {
namespace {

class PluginPlatform final : public Platform {
 public:
  PluginPlatform(std::string type, pjrt::Client& client)
      : type_(std::move(type)), client_(client) {}

  std::string type() const override { return type_; }

  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool /*start_driver*/) override {
    // A plug-in that reports no limit is taken to use the host's memory, as XLA's CPU one does.
    const int64_t host_bytes = UsableHostBytes();
    std::vector<PhysicalDevice> devices;
    for (PJRT_Device* device : client_.devices()) {
      TESSERA_ASSIGN_OR_RETURN(std::string model, client_.ModelOf(device));
      const pjrt::MemoryUsage memory = client_.MemoryOf(device).value_or(pjrt::MemoryUsage());
      devices.push_back({.model = std::move(model),
                         .memory_bytes = memory.limit.value_or(host_bytes),
                         .splittable = false,
                         .from_plugin = true});
    }
    if (!devices.empty()) return devices;
    return Refused("it has found no device. Check its options, and that its hardware is there.");
  }

  absl::StatusOr<Backend> Open(const PhysicalDevice& physical, const LogicalDevice&) override {
    if (client_.forked()) {
      return Refused("its plug-in was loaded before the process was forked. Fork before the ",
                     "context is configured, or start the child with exec.");
    }
    return pjrt::MakePluginBackend(client_, client_.devices()[physical.index], physical);
  }

  // The two "avg." keys are the names under which Lightning logs a TPU's memory.
  DeviceStats Telemetry(const PhysicalDevice& physical) override {
    const std::optional<pjrt::MemoryUsage> memory =
        client_.MemoryOf(client_.devices()[physical.index]);
    if (!memory) return {};
    const auto megabytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
    DeviceStats stats = {
        {"memory.used (MB)", megabytes(memory->in_use)},
        {"avg. peak memory (MB)", megabytes(memory->peak.value_or(memory->in_use))}};
    if (memory->limit) {
      stats["memory.free (MB)"] = megabytes(*memory->limit - memory->in_use);
      stats["avg. free memory (MB)"] = stats["memory.free (MB)"];
    }
    return stats;
  }

 private:
  const std::string type_;
  pjrt::Client& client_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Platform>> LoadPluginPlatform(const Plugin& plugin) {
  TESSERA_ASSIGN_OR_RETURN(pjrt::Client* const client, pjrt::Client::Get(plugin));
  return std::make_shared<PluginPlatform>(plugin.type, *client);
}

}  // namespace tessera::internal
