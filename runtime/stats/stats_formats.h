// The output formats of FormatStats, and the helpers that they share.
#pragma once

#include <string>

#include "tessera/runtime/stats_report.h"

namespace tessera::internal {

std::string StatsAsJson(const StatsReport& report);
std::string StatsAsTable(const StatsReport& report, bool bars);

double UnixSeconds(const StatsReport& report);
// What GetDeviceStats gives: the pool's counters and the physical device's telemetry.
DeviceStats WithTelemetry(const StatsReport& report, const StatsReport::Logical& entry);
// The shortest text that parses back to `value`, without an exponent.
std::string FormatNumber(double value);

}  // namespace tessera::internal
