// A JSON reader and writer for Protobuf messages. Protobuf's own reader accepts no comments,
// reports no line numbers, and requires quotes around sizes.
#define JSON_DIAGNOSTIC_POSITIONS 1

#include <google/protobuf/reflection.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "tessera/base/json_limits.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/config/proto/reader.h"

namespace tessera::internal {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;
using Json = nlohmann::json;

// Overwrites comments and trailing commas with spaces, which keeps every position.
void BlankCommentsAndTrailingCommas(std::string& text) {
  size_t comma = std::string::npos;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = std::string_view(text).substr(i);
    if (rest.starts_with("//") || rest.starts_with('#') || rest.starts_with("/*")) {
      const bool block = rest.starts_with("/*");
      const size_t end = block ? rest.find("*/", 2) : std::min(rest.find('\n'), rest.size());
      if (end == std::string_view::npos) return;  // The parser reports it.
      for (const size_t stop = i + end + (block ? 2 : 0); i < stop; ++i) {
        if (text[i] != '\n') text[i] = ' ';
      }
      --i;
    } else if (!absl::ascii_isspace(text[i])) {
      if ((text[i] == '}' || text[i] == ']') && comma != std::string::npos) text[comma] = ' ';
      comma = text[i] == ',' ? i : std::string::npos;
      if (text[i] != '"') continue;
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    }
  }
}

class JsonReader {
 public:
  JsonReader(std::string text, Places& places) : text_(std::move(text)), places_(places) {
    BlankCommentsAndTrailingCommas(text_);
    for (size_t i = 0; i < text_.size(); ++i) {
      if (text_[i] == '\n') line_starts_.push_back(i + 1);
    }
  }

  absl::Status Read(pb::Message& message) {
    try {
      TESSERA_RETURN_IF_ERROR(CheckStructure());
      return ReadObject(Json::parse(text_), "", message);
    } catch (const Json::parse_error& error) {
      std::string_view cause = error.what();
      cause.remove_prefix(std::min(cause.find(": ") + 2, cause.size()));
      return Invalid(PlaceOf(error.byte - 1), ": not valid JSON: ", cause.substr(0, 200),
                     ". Check the quotes, commas and brackets up to there.");
    } catch (const Json::exception& error) {
      return Invalid(places_.Of(""), ": not valid JSON: ", Quoted(error.what()),
                     ". Use a smaller number.");
    }
  }

 private:
  int LineOf(size_t offset) const {
    return static_cast<int>(std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin());
  }

  std::string PlaceOf(size_t offset) const {
    const int line = LineOf(offset);
    return places_.Of(line, static_cast<int>(offset - line_starts_[line - 1]) + 1);
  }

  // Rejects duplicate keys and deep nesting. The parser would silently keep the last duplicate, and
  // has no depth limit.
  absl::Status CheckStructure() const {
    size_t at = 0;
    if (const absl::Status status = CheckJsonLimits(text_, kMaxItems, &at); !status.ok())
      return At(PlaceOf(at), status);
    std::vector<std::set<std::string_view>> keys;
    return ForEachJsonMark(text_, [&](size_t i, std::string_view key) {
      const char mark = text_[i];
      if (mark == '{' || mark == '[') keys.emplace_back();
      if (keys.empty()) return absl::OkStatus();
      if (mark == '}' || mark == ']') keys.pop_back();
      if (mark != ':' || key.empty() || keys.back().insert(key).second) return absl::OkStatus();
      return Invalid(PlaceOf(i), ": the key ", Quoted(key), " is given twice. Keep one.");
    });
  }

  absl::Status Expected(std::string_view what, const Json& value, const std::string& path) const {
    const std::string found =
        value.is_structured() ? absl::StrCat("an ", value.type_name()) : value.dump().substr(0, 80);
    return Invalid(places_.Of(path), ": found ", found, ". Write ", what, " there.");
  }

  absl::Status ReadObject(const Json& object, const std::string& path, pb::Message& message) {
    if (!object.is_object()) return Expected("an object in braces", object, path);
    const pb::Descriptor& schema = *message.GetDescriptor();
    for (const auto& [key, value] : object.items()) {
      const Field* field = schema.FindFieldByName(key);
      if (field == nullptr) field = schema.FindFieldByCamelcaseName(key);
      if (field == nullptr) {
        places_.Add(path, LineOf(value.start_pos()));
        return At(places_.Of(path), UnknownKey(key, schema));
      }
      if (value.is_null()) continue;
      const std::string child = ChildPath(path, field->name());
      if (places_.Has(child)) {
        return Invalid(places_.Of(child), ": it is given in two spellings. Keep one.");
      }
      places_.Add(child, LineOf(value.start_pos()));
      TESSERA_RETURN_IF_ERROR(field->is_map()        ? ReadMap(value, child, *field, message)
                              : field->is_repeated() ? ReadList(value, child, *field, message)
                                                     : ReadScalar(value, child, *field, message));
    }
    return absl::OkStatus();
  }

  // A map's keys and values are strings. A number or a bool is stored as its JSON text.
  absl::Status ReadMap(const Json& object, const std::string& path, const Field& field,
                       pb::Message& message) const {
    if (!object.is_object()) return Expected("an object in braces", object, path);
    const pb::Descriptor& schema = *field.message_type();
    for (const auto& [key, value] : object.items()) {
      if (value.is_structured() || value.is_null()) {
        return Expected(absl::StrCat("text, a number, true or false for ", Quoted(key)), value,
                        path);
      }
      pb::Message& entry = *message.GetReflection()->AddMessage(&message, &field);
      entry.GetReflection()->SetString(&entry, schema.map_key(), key);
      entry.GetReflection()->SetString(&entry, schema.map_value(),
                                       value.is_string() ? value.get<std::string>() : value.dump());
    }
    return absl::OkStatus();
  }

  absl::Status ReadList(const Json& list, const std::string& path, const Field& field,
                        pb::Message& message) {
    if (!list.is_array()) return Expected("a list in square brackets", list, path);
    const pb::Reflection& reflection = *message.GetReflection();
    int index = 0;
    for (const Json& value : list) {
      const std::string child = ElementPath(path, index++);
      places_.Add(child, LineOf(value.start_pos()));
      if (field.message_type() != nullptr) {
        TESSERA_RETURN_IF_ERROR(ReadObject(value, child, *reflection.AddMessage(&message, &field)));
      } else if (value.is_string()) {
        reflection.AddString(&message, &field, value.get<std::string>());
      } else {
        return Expected("text in quotes", value, child);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadScalar(const Json& value, const std::string& path, const Field& field,
                          pb::Message& message) const {
    const pb::Reflection& reflection = *message.GetReflection();
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (field.cpp_type() == Field::CPPTYPE_STRING) {
      if (!value.is_string() && !value.is_number()) return Expected("text in quotes", value, path);
      reflection.SetString(&message, &field, text);
    } else if (field.cpp_type() == Field::CPPTYPE_BOOL) {
      const std::string word = absl::AsciiStrToLower(text);
      if (word != "true" && word != "false") return Expected("true or false", value, path);
      reflection.SetBool(&message, &field, word == "true");
    } else {
      const bool wide = field.cpp_type() == Field::CPPTYPE_INT64;
      double number = 0;
      if (!absl::SimpleAtod(text, &number) || number != std::floor(number) ||
          std::abs(number) >= (wide ? 0x1p53 : 0x1p31)) {
        return Expected("a whole number of ordinary size", value, path);
      }
      if (wide) {
        reflection.SetInt64(&message, &field, static_cast<int64_t>(number));
      } else {
        reflection.SetInt32(&message, &field, static_cast<int32_t>(number));
      }
    }
    return absl::OkStatus();
  }

  std::string text_;
  std::vector<size_t> line_starts_ = {0};
  Places& places_;
};

std::string JsonString(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string WriteMap(const pb::Message& message, const Field& field) {
  const pb::Descriptor& schema = *field.message_type();
  Json object = Json::object();
  for (const pb::Message& entry :
       message.GetReflection()->GetRepeatedFieldRef<pb::Message>(message, &field)) {
    const pb::Reflection& reflection = *entry.GetReflection();
    object[reflection.GetString(entry, schema.map_key())] =
        reflection.GetString(entry, schema.map_value());
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Writes the fields in the schema's order, which the library's sorted objects would lose.
std::string WriteObject(const pb::Message& message, const std::string& indent) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  if (fields.empty()) return "{}";
  const std::string inner = indent + "    ";
  std::string text = "{";
  for (const Field* field : fields) {
    absl::StrAppend(&text, field == fields[0] ? "\n" : ",\n", indent, "  \"", field->name(),
                    "\": ");
    if (field->is_map()) {
      text += WriteMap(message, *field);
    } else if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        absl::StrAppend(&text, i == 0 ? "[\n" : ",\n", inner,
                        field->message_type() != nullptr
                            ? WriteObject(reflection.GetRepeatedMessage(message, field, i), inner)
                            : JsonString(reflection.GetRepeatedString(message, field, i)));
      }
      absl::StrAppend(&text, "\n", indent, "  ]");
    } else if (field->cpp_type() == Field::CPPTYPE_STRING) {
      text += JsonString(reflection.GetString(message, field));
    } else if (field->cpp_type() == Field::CPPTYPE_BOOL) {
      text += reflection.GetBool(message, field) ? "true" : "false";
    } else {
      absl::StrAppend(&text, field->cpp_type() == Field::CPPTYPE_INT64
                                 ? reflection.GetInt64(message, field)
                                 : reflection.GetInt32(message, field));
    }
  }
  return absl::StrCat(text, "\n", indent, "}");
}

}  // namespace

absl::Status ReadJson(std::string text, pb::Message& message, Places& places) {
  return JsonReader(std::move(text), places).Read(message);
}

std::string WriteJson(const pb::Message& message) { return WriteObject(message, "") + "\n"; }

}  // namespace tessera::internal
