#include "tessera/base/suggest.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tessera::internal {
namespace {

constexpr size_t kLongestQuote = 80;
constexpr size_t kMaxChoices = 16;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (letter != b[j - 1]);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string typed = absl::AsciiStrToLower(word.substr(0, kLongestQuote));
  const size_t tolerance = std::max<size_t>(2, typed.size() / 3);
  const std::string* best = nullptr;
  size_t best_distance = tolerance + 1;
  for (const std::string& choice : choices) {
    const std::string known = absl::AsciiStrToLower(choice);
    size_t distance = EditDistance(typed, known);
    if (std::min(typed.size(), known.size()) > 3 &&
        (absl::StrContains(known, typed) || absl::StrContains(typed, known))) {
      distance = std::min(distance, tolerance);
    }
    if (distance < best_distance && distance < known.size()) {
      best = &choice;
      best_distance = distance;
    }
  }
  if (best != nullptr) return absl::StrCat("Did you mean ", Quoted(*best), "?");
  if (choices.empty()) return "None is accepted here.";
  const auto shown = static_cast<ptrdiff_t>(std::min(choices.size(), kMaxChoices));
  return absl::StrCat("Use one of: ", absl::StrJoin(choices.begin(), choices.begin() + shown, ", "),
                      choices.size() > kMaxChoices ? ", ..." : ".");
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, kLongestQuote)),
                      text.size() > kLongestQuote ? "...\"" : "\"");
}

}  // namespace tessera::internal
