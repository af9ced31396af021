#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tessera/base/atomic_file.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/train/logger.h"

namespace tessera {
namespace {

// A spreadsheet runs a cell that begins like a formula, quoted or not, unless the cell starts with
// an apostrophe.
std::string Cell(const std::string& text) {
  const bool risky = text.find_first_of("=+-@'\t\r\n ") == 0;
  return absl::StrCat(risky ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

// A spreadsheet would take -inf for a formula too.
std::string Cell(double number) {
  if (number == -INFINITY) return "-1e999";
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), std::isnan(number) ? NAN : number).ptr};
}

// Removes the header row from `text`, and returns its column names.
std::vector<std::string> TakeHeading(std::string_view& text) {
  std::vector<std::string> names(1);
  bool quoted = false;
  for (char previous = 0; !text.empty(); previous = text[0], text.remove_prefix(1)) {
    if (text[0] == '\n' && !quoted) break;
    if (text[0] == '"') {
      quoted = !quoted;
      if (quoted && previous == '"') names.back() += '"';
    } else if (text[0] == ',' && !quoted) {
      names.emplace_back();
    } else {
      names.back() += text[0];
    }
  }
  for (std::string& name : names) name.erase(0, name.starts_with("'") ? 1 : 0);
  return names;
}

class CsvLogger final : public Logger {
 public:
  absl::Status Open(const std::string& folder) override {
    path_ = folder + "/metrics.csv";
    return internal::At(path_, Rewrite({}));
  }

  absl::Status Log(int64_t step, const Scalars& scalars) override {
    if (path_.empty()) return internal::Refused("The CSV logger has no folder. Call Open first.");
    const auto is_new = [&](const auto& entry) { return !positions_.contains(entry.first); };
    if (std::ranges::any_of(scalars, is_new))
      TESSERA_RETURN_IF_ERROR(internal::At(path_, Rewrite(scalars)));
    std::vector<std::string> cells(columns_);
    cells[0] = absl::StrCat(step);
    for (const auto& [name, value] : scalars) cells[positions_[name]] = Cell(value);
    std::ofstream file(path_, std::ios::app);
    file << absl::StrJoin(cells, ",") + "\n" << std::flush;
    return file ? absl::OkStatus() : internal::At(path_, internal::WriteError(errno));
  }

  absl::Status RewindTo(int64_t step, int64_t logs) override {
    const auto was_before = [&](std::string_view row) {
      int64_t own = 0;
      if (!absl::SimpleAtoi(row.substr(0, row.find(',')), &own)) return true;
      return own < step || (own == step && logs-- > 0);
    };
    return internal::At(path_, Rewrite({}, was_before));
  }

 private:
  static bool KeepAll(std::string_view) { return true; }

  absl::StatusOr<std::string> ReadHistory() const {
    if (std::error_code error; !std::filesystem::exists(path_, error)) return "";
    const std::ifstream file(path_, std::ios::binary);
    if (!file) return internal::WriteError(errno);
    return internal::DecodeText((std::ostringstream() << file.rdbuf()).str());
  }

  // Gives the file a column for each of `scalars`, and every row that many cells.
  absl::Status Rewrite(const Scalars& scalars,
                       absl::FunctionRef<bool(std::string_view)> keep_row = KeepAll) {
    TESSERA_ASSIGN_OR_RETURN(const std::string history, ReadHistory());
    std::string_view rows = history;
    std::vector<std::string> names =
        rows.empty() ? std::vector<std::string>{"step"} : TakeHeading(rows);
    if (names[0] != "step")
      return internal::Refused("its first column is not \"step\". Move the file away.");
    // A crash may have cut the last row short.
    const std::string_view last_row = rows.substr(rows.rfind('\n') + 1);
    if (std::ranges::count(last_row, ',') < std::ssize(names) - 1)
      rows.remove_suffix(last_row.size());
    std::map<std::string, size_t> positions;
    for (size_t i = 1; i < names.size(); ++i) positions[names[i]] = i;
    for (const auto& [name, value] : scalars) {
      if (positions.emplace(name, names.size()).second) names.push_back(name);
    }
    internal::AtomicFile file(path_);
    std::string text =
        absl::StrJoin(names, ",",
                      [](std::string* out, const std::string& name) { *out += Cell(name); }) +
        "\n";
    for (const std::string_view row : absl::StrSplit(rows, '\n', absl::SkipEmpty())) {
      if (!keep_row(row)) continue;
      const int64_t missing = std::ssize(names) - 1 - std::ranges::count(row, ',');
      absl::StrAppend(&text, row, std::string(std::max<int64_t>(missing, 0), ','), "\n");
    }
    file.Write(text);
    TESSERA_RETURN_IF_ERROR(file.Commit());
    positions_ = std::move(positions);
    columns_ = names.size();
    return absl::OkStatus();
  }

  std::string path_;
  std::map<std::string, size_t> positions_;
  size_t columns_ = 0;
};

}  // namespace

std::shared_ptr<Logger> MakeCsvLogger() { return std::make_shared<CsvLogger>(); }

}  // namespace tessera
