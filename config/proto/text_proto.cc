#include <algorithm>
#include <vector>

#include "absl/strings/str_split.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/text_format.h"
#include "tessera/base/json_limits.h"
#include "tessera/base/status.h"
#include "tessera/config/proto/reader.h"

namespace tessera::internal {
namespace {

namespace pb = google::protobuf;
using Tokenizer = pb::io::Tokenizer;

struct FirstError : pb::io::ErrorCollector {
  void RecordError(int at_line, int at_column, std::string_view text) override {
    if (!message.empty()) return;
    line = at_line + 1;
    column = at_column + 1;
    message = text;
  }

  int line = 0;
  int column = 0;
  std::string message;
};

bool HasStringField(const pb::Descriptor& message, std::string_view name) {
  for (int i = 0; i < message.field_count(); ++i) {
    const pb::FieldDescriptor& field = *message.field(i);
    if (field.is_map()) continue;
    if (field.message_type() != nullptr
            ? HasStringField(*field.message_type(), name)
            : field.name() == name && field.type() == pb::FieldDescriptor::TYPE_STRING) {
      return true;
    }
  }
  return false;
}

void AddPlaces(const pb::Message& message, const pb::TextFormat::ParseInfoTree& tree,
               const std::string& path, Places& places) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const bool list = field->is_repeated();
    for (int i = list ? 0 : -1; i < (list ? reflection.FieldSize(message, field) : 0); ++i) {
      std::string child = ChildPath(path, field->name());
      if (list) child = ElementPath(child, i);
      const int line = tree.GetLocation(field, i).line;
      if (line >= 0) places.Add(child, line + 1);
      if (field->message_type() == nullptr || field->is_map()) continue;
      if (const auto* nested = tree.GetTreeForNested(field, i)) {
        AddPlaces(list ? reflection.GetRepeatedMessage(message, field, i)
                       : reflection.GetMessage(message, field),
                  *nested, child, places);
      }
    }
  }
}

absl::Status Explain(const std::string& error, const pb::Descriptor& schema) {
  // Protobuf says: Message type "TYPE" has no field named "KEY".
  const std::vector<std::string> words = absl::StrSplit(error, '"');
  if (words.size() == 5 && words[2] == " has no field named ") {
    if (const pb::Descriptor* message = schema.file()->pool()->FindMessageTypeByName(words[1])) {
      return UnknownKey(words[3], *message);
    }
  }
  return Invalid("not valid text proto: ", error, error.ends_with('.') ? "" : ".",
                 " Write fields as key: \"value\" or key { ... }.");
}

}  // namespace

std::string QuoteBareNumbers(std::string text, const pb::Descriptor& schema) {
  std::ranges::replace(text, '\t', ' ');  // So that the tokenizer's columns count bytes.
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  FirstError ignored_errors;
  Tokenizer tokens(&input, &ignored_errors);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  std::string quoted;
  size_t copied = 0;
  for (std::string key; tokens.Next(); key = tokens.previous().text) {
    const Tokenizer::Token& token = tokens.current();
    if ((token.type != Tokenizer::TYPE_INTEGER && token.type != Tokenizer::TYPE_FLOAT) ||
        tokens.previous().text != ":" || !HasStringField(schema, key)) {
      continue;
    }
    const size_t begin = lines[token.line].data() - text.data() + token.column;
    if (begin < copied) continue;
    // The quotes take in a unit too, as in 2GiB.
    const size_t end = std::min(text.find_first_of(" ,;}>#\n", begin), text.size());
    absl::StrAppend(&quoted, text.substr(copied, begin - copied), "\"",
                    text.substr(begin, end - begin), "\"");
    copied = end;
  }
  return quoted + text.substr(copied);
}

absl::Status ReadTextProto(const std::string& text, pb::Message& message, Places& places) {
  const auto starts_item = [](char c) { return c == '{' || c == '<' || c == ':' || c == ','; };
  if (std::cmp_greater(std::ranges::count_if(text, starts_item), kMaxItems))
    return At(places.Of(""), TooManyItems(kMaxItems));
  FirstError error;
  pb::TextFormat::ParseInfoTree tree;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(&tree);
  parser.SetRecursionLimit(kMaxNesting);
  const pb::Descriptor& schema = *message.GetDescriptor();
  if (!parser.ParseFromString(text, &message)) {
    return At(places.Of(error.line, error.column), Explain(error.message, schema));
  }
  AddPlaces(message, tree, "", places);
  return absl::OkStatus();
}

}  // namespace tessera::internal
