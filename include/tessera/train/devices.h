// Choosing the devices to train on, with Lightning's rules.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tessera/config/cluster.h"
#include "tessera/runtime/context.h"

#pragma GCC visibility push(default)
namespace tessera {

// A count, a list of logical devices' numbers, or a text: "2", "0,", "0,2" or "auto". -1 is all.
// A text may also list slices by label or by name: "train", "left,right" or "CPU:1".
struct DeviceRequest {
  DeviceRequest(int count) : value(count) {}
  DeviceRequest(std::initializer_list<int> numbers) : value(std::vector(numbers)) {}
  DeviceRequest(std::vector<int> numbers) : value(std::move(numbers)) {}
  DeviceRequest(std::string text) : value(std::move(text)) {}
  DeviceRequest(const char* text) : value(text) {}

  std::variant<int, std::vector<int>, std::string> value;
};

struct DeviceChoice {
  std::string type{};          // "CPU", "GPU" or a registered one.
  std::vector<int> numbers{};  // The devices that this host uses, in the order asked for.
  int root = 0;                // The first of `numbers`, or under a launcher this rank's.
  bool are_named = false;      // The devices were asked for by label or by name.
};

// `accelerator` is "auto", "cpu", "gpu", "cuda" or a registered type. Some launchers show each
// process a single GPU. If `devices` has several numbers there, they are not checked against the
// devices present, so {0, 1, 2} is accepted. Initializes the context, unless the CPU is chosen by
// count.
absl::StatusOr<DeviceChoice> ChooseDevices(Context& context, std::string_view accelerator = "auto",
                                           const DeviceRequest& devices = "auto",
                                           const Cluster& cluster = {});

}  // namespace tessera
#pragma GCC visibility pop
