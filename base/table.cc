#include "tessera/base/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace tessera::internal {
namespace {

// Characters, not bytes: UTF-8 continuation bytes take no room.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string FormatTable(const std::vector<TableRow>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t row = 1; row < rows.size(); ++row) {
      widths[column] = std::max(widths[column], Width(rows[row][column]));
    }
    if (widths[column] > 0) widths[column] = std::max(widths[column], Width(rows[0][column]));
  }
  std::string table;
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string cell = row[column].empty() ? "-" : row[column];
      line.append(cell).append(widths[column] - Width(cell) + 2, ' ');
    }
    table.append(absl::StripTrailingAsciiWhitespace(line)).push_back('\n');
  }
  return table;
}

}  // namespace tessera::internal
