#include "tessera/runtime/runtime.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"

namespace tessera::internal {
namespace {

constexpr char kClosed[] = "its Context has been destroyed. Keep the Context alive while ops run.";

// "CPU:0, GPU:0 (camera), GPU:1"
std::string ListDevices(const std::vector<DeviceRef>& devices) {
  constexpr size_t kMaxListed = 24;
  std::string text;
  for (size_t i = 0; i < std::min(devices.size(), kMaxListed); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ", devices[i]->title());
  }
  return devices.size() > kMaxListed ? text + ", ..." : text;
}

}  // namespace

DeviceSpec Runtime::DefaultSpec() {
  return {.job = "localhost", .replica = 0, .task = 0, .type = "CPU", .index = 0};
}

std::vector<DeviceRef> Runtime::devices() const {
  const std::lock_guard lock(mutex_);
  return devices_;
}

void Runtime::SetDevices(std::vector<DeviceRef> devices) {
  const std::lock_guard lock(mutex_);
  if (!std::ranges::equal(devices, devices_, {}, &DeviceRef::get, &DeviceRef::get)) {
    placement_revision.Advance();
  }
  devices_.swap(devices);
}

void Runtime::SetSoftPlacement(bool enabled) {
  if (soft_placement.exchange(enabled) != enabled) placement_revision.Advance();
}

void Runtime::SetDevicePolicy(DevicePolicy policy) {
  if (device_policy.exchange(policy) != policy) placement_revision.Advance();
}

absl::StatusOr<DeviceSpec> Runtime::ParseName(std::string_view name) const {
  absl::StatusOr<DeviceSpec> spec = DeviceSpec::Parse(name);
  if (spec.ok()) return spec;
  std::vector<std::string> types;
  std::vector<std::string> labels;
  for (const DeviceRef& device : devices()) {
    if (device->label() == absl::StripAsciiWhitespace(name)) {
      return DefaultSpec().MergedWith({.type = device->type(), .index = device->index()});
    }
    types.push_back(device->type());
    if (!device->label().empty()) labels.push_back(device->label());
  }
  spec = DeviceSpec::Parse(name, types);
  if (spec.ok() || labels.empty() || name.find_first_of("/:") != std::string_view::npos)
    return spec;
  return Error(absl::StatusCode::kNotFound, "unknown device or label ", Quoted(name), ". ",
               Suggest(name, labels));
}

absl::StatusOr<DeviceRef> Runtime::Find(const DeviceSpec& spec) const {
  if (spec.job != "localhost" || spec.replica != 0 || spec.task != 0) {
    return Invalid("unknown device ", spec.ToString(), ": a context has only the devices of its ",
                   "own process. Leave out the job, replica and task.");
  }
  const std::lock_guard lock(mutex_);
  if (closed_) return Refused("Cannot find ", spec.ToString(), ": ", kClosed);
  for (const DeviceRef& device : devices_) {
    if (device->index() == spec.index && absl::EqualsIgnoreCase(device->type(), *spec.type)) {
      return device;
    }
  }
  return Error(absl::StatusCode::kNotFound, "unknown device /device:", *spec.type, ":", *spec.index,
               ". Use one of ", ListDevices(devices_), ", or split a device to have more.");
}

absl::StatusOr<DeviceRef> Runtime::Find(std::string_view name) const {
  TESSERA_ASSIGN_OR_RETURN(const DeviceSpec spec, ParseName(name));
  return Find(DefaultSpec().MergedWith(spec));
}

DeviceRef Runtime::DefaultDevice(std::string_view type) const {
  const std::lock_guard lock(mutex_);
  for (const std::string_view wanted : {type, std::string_view("GPU"), std::string_view("CPU")}) {
    for (const DeviceRef& device : devices_) {
      if (device->type() == wanted) return device;
    }
  }
  return nullptr;
}

void Runtime::Log(std::string_view line) const {
  std::unique_lock lock(mutex_);
  const auto sink = log_sink_;
  lock.unlock();
  if (sink) return sink(line);
  std::fputs(absl::StrCat("tessera: ", line, "\n").c_str(), stderr);
}

void Runtime::SetLogSink(std::function<void(std::string_view)> sink) {
  const std::lock_guard lock(mutex_);
  log_sink_.swap(sink);
}

size_t Runtime::NewExtensionSlot() {
  static std::atomic<size_t> next = 0;
  return next++;
}

Extension* Runtime::AddExtension(size_t slot, std::unique_ptr<Extension> extension) {
  const std::lock_guard lock(mutex_);
  if (extensions_[slot] != nullptr) return extensions_[slot];
  if (closed_) extension->Close();
  return extensions_[slot] = owned_extensions_.emplace_back(std::move(extension)).get();
}

void Runtime::Close() {
  std::vector<DeviceRef> devices;
  std::vector<Extension*> extensions;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    placement_revision.Advance();
    devices.swap(devices_);
    for (const auto& extension : owned_extensions_) extensions.push_back(extension.get());
  }
  for (const DeviceRef& device : devices) device->RefuseOps(kClosed);
  for (Extension* extension : extensions) extension->Close();
  deferred.Join();
  for (const DeviceRef& device : devices) device->Close();
  SetLogSink(nullptr);
}

}  // namespace tessera::internal
