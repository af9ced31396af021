#include "tessera/config/device_spec.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"

namespace tessera {
namespace {

using internal::Invalid;
using internal::Quoted;
using Words = absl::Span<const std::string_view>;

// The types that TensorFlow accepts without "device:", and two common spellings.
constexpr std::string_view kShortTypes[] = {"CPU",    "GPU",  "TPU",    "EPU",
                                            "CUSTOM", "CUDA", "XLA_GPU"};

absl::Status ParseNumber(std::string_view text, std::optional<int>& field) {
  int number = 0;
  if (!absl::SimpleAtoi(text, &number) || number < 0) {
    return Invalid(Quoted(text), " is not a number from 0 up");
  }
  field = number;
  return absl::OkStatus();
}

// Reads {TYPE} or {TYPE, INDEX}.
absl::Status ParseDevice(std::string_view type, Words words, DeviceSpec& spec) {
  if (spec.type) return Invalid("it names two devices");
  if (type.empty() || words.size() > 2) return Invalid("a device is TYPE or TYPE:INDEX");
  const std::string upper = absl::AsciiStrToUpper(type);
  spec.type = upper == "CUDA" ? "GPU" : upper == "CPU" || upper == "GPU" ? upper : type;
  if (words.size() == 1 || words[1] == "*") return absl::OkStatus();
  return ParseNumber(words[1], spec.index);
}

absl::Status ParsePart(std::string_view part, absl::Span<const std::string> other_types,
                       DeviceSpec& spec) {
  const std::vector<std::string_view> words = absl::StrSplit(part, ':');
  const std::string_view key = words[0];
  if (key == "device" && words.size() > 1) {
    return ParseDevice(words[1], Words(words).subspan(1), spec);
  }
  if (key == "job" || key == "replica" || key == "task") {
    if (words.size() != 2 || words[1].empty()) return Invalid(key, " takes one value");
    std::optional<int>& number = key == "task" ? spec.task : spec.replica;
    if (key == "job" ? spec.job.has_value() : number.has_value()) {
      return Invalid("it gives the ", key, " twice");
    }
    if (key != "job") return ParseNumber(words[1], number);
    if (std::ranges::any_of(words[1], absl::ascii_isspace))
      return Invalid("the job's name holds white space");
    spec.job = words[1];
    return absl::OkStatus();
  }
  const std::string type = absl::AsciiStrToUpper(key);
  if (std::ranges::count(kShortTypes, type) == 0 && std::ranges::count(other_types, type) == 0) {
    return Invalid(Quoted(part), " is not a job, replica, task or device");
  }
  return ParseDevice(type, words, spec);
}

}  // namespace

absl::StatusOr<DeviceSpec> DeviceSpec::Parse(std::string_view name,
                                             absl::Span<const std::string> other_types) {
  DeviceSpec spec;
  for (const std::string_view part :
       absl::StrSplit(absl::StripAsciiWhitespace(name), '/', absl::SkipEmpty())) {
    if (const absl::Status status = ParsePart(part, other_types, spec); !status.ok()) {
      return Invalid("Bad device name ", Quoted(name), ": ", status.message(),
                     ". Write a name such as /device:GPU:0 or CPU:1.");
    }
  }
  return spec;
}

DeviceSpec DeviceSpec::MergedWith(const DeviceSpec& inner) const {
  return {.job = inner.job ? inner.job : job,
          .replica = inner.replica ? inner.replica : replica,
          .task = inner.task ? inner.task : task,
          .type = inner.type ? inner.type : type,
          .index = inner.index ? inner.index : index};
}

std::string DeviceSpec::ToString() const {
  std::string name;
  if (job) absl::StrAppend(&name, "/job:", *job);
  if (replica) absl::StrAppend(&name, "/replica:", *replica);
  if (task) absl::StrAppend(&name, "/task:", *task);
  if (type) absl::StrAppend(&name, "/device:", *type, ":", index ? absl::StrCat(*index) : "*");
  return name;
}

}  // namespace tessera
