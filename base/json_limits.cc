#include "tessera/base/json_limits.h"

#include "absl/strings/ascii.h"
#include "tessera/base/status.h"

namespace tessera::internal {

absl::Status ForEachJsonMark(std::string_view text,
                             absl::FunctionRef<absl::Status(size_t, std::string_view)> visit) {
  std::string_view last_string;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      const size_t start = ++i;
      for (; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
      last_string = text.substr(start, i - start);
    } else if (!absl::ascii_isspace(c)) {
      if (c == '{' || c == '}' || c == '[' || c == ']' || c == ':' || c == ',')
        TESSERA_RETURN_IF_ERROR(visit(i, last_string));
      last_string = {};
    }
  }
  return absl::OkStatus();
}

absl::Status CheckJsonLimits(std::string_view text, size_t max_items, size_t* at) {
  int depth = 0;
  size_t items = 0;
  return ForEachJsonMark(text, [&](size_t i, std::string_view) {
    if (at != nullptr) *at = i;
    if (text[i] == '}' || text[i] == ']') {
      if (depth > 0) --depth;
      return absl::OkStatus();
    }
    if ((text[i] == '{' || text[i] == '[') && ++depth > kMaxNesting) {
      return Invalid("brackets nest more than ", kMaxNesting,
                     " deep. Check that this is the right file.");
    }
    return ++items > max_items ? TooManyItems(max_items) : absl::OkStatus();
  });
}

absl::Status TooManyItems(size_t max_items) {
  return Invalid("it has more than ", max_items,
                 " keys and values. Check that this is the right file.");
}

}  // namespace tessera::internal
