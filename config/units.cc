#include "tessera/config/units.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"

namespace tessera {
namespace {

using internal::Invalid;
using internal::Quoted;

constexpr std::string_view kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB"};
constexpr int kLargestUnit = std::size(kUnits) - 1;
constexpr double kLargestSize = 0x1p60;

// The power of 1024 that a lower-case unit stands for, or -1.
int UnitPower(std::string_view unit) {
  if (unit.empty()) return 2;
  if (unit == "b" || unit == "byte" || unit == "bytes") return 0;
  absl::ConsumeSuffix(&unit, "b");
  absl::ConsumeSuffix(&unit, "i");
  const size_t prefix = std::string_view("kmgt").find(unit);
  return unit.size() == 1 && prefix != std::string_view::npos ? static_cast<int>(prefix) + 1 : -1;
}

}  // namespace

absl::StatusOr<MemorySize> MemorySize::Parse(std::string_view text) {
  std::string_view rest = absl::StripAsciiWhitespace(text);
  absl::ConsumePrefix(&rest, "+");
  double number = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number);
  const std::string unit =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string_view(end, rest.end())));
  if (error != std::errc() || !std::isfinite(number) || (unit != "%" && UnitPower(unit) < 0)) {
    return Invalid(Quoted(text), " is not a size. Write a number and a unit, as in 512MiB, ",
                   "1.5GiB or 50%", unit.starts_with(',') ? ", without a comma." : ".");
  }
  if (number < 0) return Invalid(Quoted(text), " is negative. Give a size such as 512MiB.");
  if (unit == "%") {
    if (number > 100) return Invalid(Quoted(text), " is more than the device. Give at most 100%.");
    return Percent(number);
  }
  const double bytes = std::ldexp(number, 10 * UnitPower(unit));
  if (bytes > kLargestSize) {
    return Invalid(Quoted(text), " is larger than any device. A bare number counts MiB; ",
                   "add a unit, as in 2GiB.");
  }
  return MemorySize(static_cast<int64_t>(bytes));
}

int64_t MemorySize::BytesOf(int64_t total) const {
  if (!is_percent()) return bytes_;
  const double bytes = static_cast<double>(total) * percent_ / 100;
  return bytes > 0 ? static_cast<int64_t>(std::min(bytes, kLargestSize)) : -1;
}

std::string MemorySize::ToString() const {
  if (is_percent()) {
    char digits[32];
    return std::string(digits, std::to_chars(digits, std::end(digits), percent_).ptr) + "%";
  }
  int64_t count = bytes_;
  int power = 0;
  for (; count != 0 && count % 1024 == 0 && power < kLargestUnit; ++power) count /= 1024;
  return absl::StrCat(count, kUnits[power]);
}

std::string FormatBytes(int64_t bytes) {
  auto count = static_cast<double>(bytes);
  int power = 0;
  for (; std::abs(count) >= 1024 && power < kLargestUnit; ++power) count /= 1024;
  return absl::StrCat(std::floor(count * 100) / 100, " ", kUnits[power]);
}

}  // namespace tessera
