// Fills a Protobuf message from hand-written text, and records each field's line for error
// messages.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace tessera::internal {

// The most keys and values that one file may have.
inline constexpr size_t kMaxItems = size_t{1} << 18;

// The line of each field, by a path such as "devices[0].name".
class Places {
 public:
  explicit Places(std::string_view source) : source_(source) {}

  void Add(const std::string& path, int line) { lines_[path] = line; }
  bool Has(const std::string& path) const { return lines_.contains(path); }
  // "file:line: path"
  std::string Of(const std::string& path) const;
  // "file:line:column"
  std::string Of(int line, int column) const;

 private:
  std::string source_;
  std::map<std::string, int> lines_;
};

std::string ChildPath(std::string_view parent, std::string_view field);
std::string ElementPath(std::string_view list, int index);
// The error for a key that `message` lacks, with a suggestion.
absl::Status UnknownKey(std::string_view key, const google::protobuf::Descriptor& message);

// Reads JSON if `bytes` look like JSON, as with a leading brace, and text proto otherwise. In both
// formats, a string field also accepts a bare number. The message may hold strings, booleans,
// integers, and nested messages of those.
absl::StatusOr<Places> ReadMessage(std::string_view bytes, std::string_view source,
                                   google::protobuf::Message& message);

// ReadJson and ReadTextProto require `text` to be UTF-8.
absl::Status ReadJson(std::string text, google::protobuf::Message& message, Places& places);
absl::Status ReadTextProto(const std::string& text, google::protobuf::Message& message,
                           Places& places);
// Turns `memory_limit: 512` into `memory_limit: "512"`, which the schema's string field takes.
std::string QuoteBareNumbers(std::string text, const google::protobuf::Descriptor& schema);

// JSON with the schema's own field names, and 64-bit integers as numbers.
std::string WriteJson(const google::protobuf::Message& message);

}  // namespace tessera::internal
