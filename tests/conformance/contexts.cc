// The devices that a case runs on.
#include "tessera/device/pjrt/plugin_platform.h"
#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

// A case needs a given number of devices, and a plug-in's cannot be split. So this lists them in
// turn, as often as it takes. Each entry gets a back end of its own.
class RepeatedDevices final : public Platform {
 public:
  RepeatedDevices(std::shared_ptr<Platform> plugin, int count)
      : plugin_(std::move(plugin)), real_(plugin_->Enumerate(true).value()), count_(count) {}

  std::string type() const override { return plugin_->type(); }

  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool) override {
    std::vector<PhysicalDevice> devices(count_);
    for (size_t i = 0; i < devices.size(); ++i) devices[i] = real_[i % real_.size()];
    return devices;
  }

  absl::StatusOr<Backend> Open(const PhysicalDevice& listed,
                               const LogicalDevice& logical) override {
    PhysicalDevice physical = listed;
    physical.index %= static_cast<int>(real_.size());
    return plugin_->Open(physical, logical);
  }

 private:
  const std::shared_ptr<Platform> plugin_;
  const std::vector<PhysicalDevice> real_;
  const int count_;
};

}  // namespace

std::unique_ptr<Context> MakeContext(const Settings& settings, int count) {
  if (settings.device_type == "CPU") {
    auto context =
        std::make_unique<Context>(ContextOptions{.platforms = {MakeEmulatedPlatform({})}});
    Require(context->EnsureVirtualCpus(count));
    return context;
  }
  if (settings.device_type != "GPU") {
    const auto platform = std::make_shared<RepeatedDevices>(
        internal::LoadPluginPlatform(settings.plugin.value()).value(), count);
    return std::make_unique<Context>(ContextOptions{.platforms = {platform}});
  }
  absl::StatusOr<std::unique_ptr<Context>> context = Context::FromEnvironment();
  Require(context.status());
  if (!(*context)->IsAvailable("GPU")) {
    throw Mismatch(
        "cannot run it without a GPU. For an emulated one, set TESSERA_EMULATE_GPUS=16GiB.");
  }
  const VirtualDevice slice = {.memory_limit = MiB(16), .memory_reserve = MiB(0)};
  Require((*context)->SetVisibleDevices({"GPU:0"}, "GPU"));
  Require((*context)->SetVirtualDeviceConfiguration("GPU:0", std::vector(count, slice)));
  Require((*context)->Initialize());
  return *std::move(context);
}

std::string DeviceFor(const Settings& settings, const std::string& name) {
  const absl::StatusOr<DeviceSpec> spec = DeviceSpec::Parse(name);
  Require(spec.status());
  return spec->MergedWith({.type = settings.device_type}).ToString();
}

}  // namespace tessera::conformance
