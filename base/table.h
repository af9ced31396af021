#pragma once

#include <string>
#include <vector>

namespace tessera::internal {

using TableRow = std::vector<std::string>;

// Aligns rows in columns under the first row. Columns with nothing below the heading are left out.
std::string FormatTable(const std::vector<TableRow>& rows);

}  // namespace tessera::internal
