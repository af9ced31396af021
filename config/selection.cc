#include "tessera/config/selection.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"

namespace tessera::internal {
namespace {

constexpr int kLargestListed = 8191;

absl::Status UnknownDevice(std::string_view name, const Machine& machine) {
  std::vector<std::string> names;
  names.reserve(machine.devices.size());
  for (const PhysicalDevice& device : machine.devices) names.push_back(ShortName(device));
  return Error(absl::StatusCode::kNotFound, "unknown device ", name,
               ". Name one that this machine has: ", absl::StrJoin(names, ", "), ".",
               machine.notes.empty() ? "" : " ", absl::StrJoin(machine.notes, " "));
}

}  // namespace

absl::StatusOr<std::vector<int>> ParseNumberList(std::string_view text) {
  std::map<int, int> ranges;
  for (const std::string_view range : absl::StrSplit(text, ',')) {
    const std::vector<std::string_view> ends = absl::StrSplit(range, '-');
    int first = 0;
    int last = 0;
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
        !absl::SimpleAtoi(ends.back(), &last) || first > last || last > kLargestListed) {
      return Invalid(Quoted(text), " is not a list of numbers from 0 to ", kLargestListed,
                     ". Write one such as 0-3,8.");
    }
    ranges[first] = std::max(ranges[first], last);
  }
  std::vector<int> numbers;
  for (const auto& [first, last] : ranges) {
    const int next = numbers.empty() ? first : std::max(first, numbers.back() + 1);
    for (int number = next; number <= last; ++number) numbers.push_back(number);
  }
  return numbers;
}

std::string FormatNumberList(const std::vector<int>& sorted) {
  std::string text;
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    absl::StrAppend(&text, text.empty() ? "" : ",", sorted[first]);
    if (last > first) absl::StrAppend(&text, "-", sorted[last]);
  }
  return text;
}

absl::StatusOr<DeviceSelection> DeviceSelection::Parse(std::string_view text) {
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  std::string_view rest = absl::StripPrefix(upper, "/");
  if (!absl::ConsumePrefix(&rest, "PHYSICAL_DEVICE:")) absl::ConsumePrefix(&rest, "DEVICE:");
  const std::vector<std::string_view> words = absl::StrSplit(rest, ':');
  const absl::Status malformed = Invalid(
      Quoted(text), " is not a physical device's name. Write CPU:0, GPU:1, GPU:0-7 or GPU:*.");
  if (words.size() != 2 || words[0].empty()) return malformed;
  const std::string_view type = absl::StripAsciiWhitespace(words[0]);
  DeviceSelection selection{std::string(type == "CUDA" ? "GPU" : type), {}};
  if (absl::StripAsciiWhitespace(words[1]) == "*") return selection;
  absl::StatusOr<std::vector<int>> indices = ParseNumberList(words[1]);
  if (!indices.ok()) return malformed;
  selection.indices = *std::move(indices);
  return selection;
}

absl::StatusOr<std::vector<int>> SelectDevices(std::string_view text, const Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(const DeviceSelection selection, DeviceSelection::Parse(text));
  const bool all = selection.indices.empty();
  std::vector<int> positions;
  std::vector<bool> found(kLargestListed + 1);
  for (int i = 0; i < std::ssize(machine.devices); ++i) {
    const PhysicalDevice& device = machine.devices[i];
    if (device.type != selection.type) continue;
    if (!all && !std::ranges::binary_search(selection.indices, device.index)) continue;
    positions.push_back(i);
    if (!all) found[device.index] = true;
  }
  for (const int index : selection.indices) {
    if (!found[index]) return UnknownDevice(absl::StrCat(selection.type, ":", index), machine);
  }
  // "GPU:*" suits machines with and without GPUs, but a misspelt type must not pass.
  if (positions.empty() && selection.type != "GPU") return UnknownDevice(Quoted(text), machine);
  return positions;
}

absl::StatusOr<int> FindPhysicalDevice(std::string_view name, const Machine& machine) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<int> positions, SelectDevices(name, machine));
  if (positions.size() == 1) return positions.front();
  return Invalid(Quoted(name), " names ", positions.size(), " devices. Name one, as in GPU:0.");
}

std::string PhysicalDeviceName(std::string_view type, int index) {
  return absl::StrCat("/physical_device:", type, ":", index);
}

std::string LogicalDeviceName(std::string_view type, int index) {
  return absl::StrCat("/device:", type, ":", index);
}

std::string ShortName(const PhysicalDevice& device) {
  return absl::StrCat(device.type, ":", device.index);
}

absl::StatusOr<std::vector<std::string>> ExpandSizeList(std::string_view text) {
  std::vector<std::string> sizes;
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    const std::vector<std::string_view> factors = absl::StrSplit(item, absl::ByAnyChar("xX"));
    int count = 1;
    if (factors.size() > 2 || (factors.size() == 2 && !absl::SimpleAtoi(factors[0], &count)) ||
        count < 1 || count > kMaxVirtualDevices - std::ssize(sizes)) {
      return Invalid(Quoted(text), " is not a list of 1 to ", kMaxVirtualDevices,
                     " sizes. Write one such as 2GiB,8GiB or 4x16GiB.");
    }
    sizes.insert(sizes.end(), count, std::string(factors.back()));
  }
  return sizes;
}

absl::StatusOr<std::vector<int64_t>> ParseEmulatedGpus(std::string_view text) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<std::string> sizes, ExpandSizeList(text));
  std::vector<int64_t> memory;
  for (const std::string& size : sizes) {
    TESSERA_ASSIGN_OR_RETURN(const MemorySize parsed, MemorySize::Parse(size));
    // A bare "4" is far likelier meant as four GPUs than as one of 4 MiB.
    if (parsed.BytesOf(0) < MiB(16)) {
      return Invalid("an emulated GPU needs at least 16 MiB, not ", Quoted(size),
                     ". Give a count and a size, as in 4x16GiB.");
    }
    memory.push_back(parsed.BytesOf(0));
  }
  return memory;
}

absl::StatusOr<Plugin> ParsePluginFlag(std::string_view text) {
  Plugin plugin;
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (sides.first.empty() || sides.second.empty()) {
      return Invalid(Quoted(item), " is not NAME=VALUE. Write TYPE=PATH and then any options, as ",
                     "in XLA_CPU=./plugin.so,cpu_device_count=8.");
    }
    if (plugin.type.empty()) {
      std::tie(plugin.type, plugin.path) = sides;
    } else {
      plugin.options[sides.first] = sides.second;
    }
  }
  return plugin;
}

}  // namespace tessera::internal
