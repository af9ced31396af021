#include "tessera/io/safetensors_header.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "tessera/base/json_limits.h"
#include "tessera/base/suggest.h"

namespace tessera::internal {
namespace {

using Json = nlohmann::json;

bool AreSizes(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const Json& number) {
           return number.is_number_unsigned() && number.get<uint64_t>() <= INT64_MAX;
         });
}

absl::StatusOr<StoredTensor> ParseEntry(const std::string& name, Json& json, uint64_t data_start) {
  if (!json.is_object() || !json["dtype"].is_string() || !AreSizes(json["shape"]) ||
      !AreSizes(json["data_offsets"]) || json["data_offsets"].size() != 2) {
    return DamagedFile("the entry ", Quoted(name), " lacks a dtype, a shape or two offsets");
  }
  StoredTensor tensor;
  TESSERA_ASSIGN_OR_RETURN(tensor.type,
                           At(Quoted(name), FindStoredType(json["dtype"].get<std::string>())));
  auto dims = json["shape"].get<std::vector<int64_t>>();
  if (tensor.type->is_complex) dims.push_back(2);
  tensor.shape = Shape(dims);
  TESSERA_RETURN_IF_ERROR(At(Quoted(name), tensor.shape.status()));
  tensor.begin = data_start + json["data_offsets"][0].get<uint64_t>();
  tensor.end = data_start + json["data_offsets"][1].get<uint64_t>();
  const uint64_t bits = tensor.shape.num_elements() * tensor.type->bits;
  if (tensor.end < tensor.begin || bits % 8 != 0 || tensor.end - tensor.begin != bits / 8) {
    return DamagedFile("the offsets of ", Quoted(name), " do not fit its shape ",
                       tensor.shape.ToString());
  }
  return tensor;
}

absl::Status CheckCoverage(const SafetensorsHeader& header, uint64_t data_start,
                           uint64_t file_bytes) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> ranges;
  ranges.reserve(header.tensors.size());
  for (const auto& [name, tensor] : header.tensors) {
    ranges.emplace_back(tensor.begin, tensor.end, name);
  }
  std::ranges::sort(ranges);
  uint64_t covered = data_start;
  for (const auto& [begin, end, name] : ranges) {
    if (begin != covered) {
      return DamagedFile(Quoted(name), " overlaps another tensor, or follows a gap");
    }
    covered = end;
  }
  if (covered == file_bytes) return absl::OkStatus();
  return DamagedFile(covered > file_bytes ? "it is truncated: " : "", "its header describes ",
                     covered - data_start, " bytes of data, but it has ", file_bytes - data_start);
}

}  // namespace

absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(std::istream& file, uint64_t file_bytes) {
  uint64_t header_bytes = 0;
  file.read(reinterpret_cast<char*>(&header_bytes), sizeof(header_bytes));
  if (!file) return DamagedFile("it is truncated: it has only ", file_bytes, " bytes");
  if (header_bytes > kLargestHeader) {
    return DamagedFile("it claims a header of ", header_bytes, " bytes, and the limit is 16 MiB");
  }
  const uint64_t data_start = sizeof(header_bytes) + header_bytes;
  if (data_start > file_bytes) return DamagedFile("it is truncated within its header");
  std::string text(header_bytes, '\0');
  file.read(text.data(), std::ssize(text));
  TESSERA_RETURN_IF_ERROR(CheckJsonLimits(text, kMaxHeaderItems));
  Json json = Json::parse(text, nullptr, false);
  if (!json.is_object()) return DamagedFile("its header is no JSON object");

  SafetensorsHeader header;
  for (auto& [name, value] : json.items()) {
    if (name != kMetadataKey) {
      TESSERA_ASSIGN_OR_RETURN(header.tensors[name], ParseEntry(name, value, data_start));
      continue;
    }
    for (const auto& [key, note] : value.items()) {
      if (!note.is_string()) return DamagedFile("its metadata ", Quoted(key), " is no string");
      header.metadata[key] = note.get<std::string>();
    }
  }
  TESSERA_RETURN_IF_ERROR(CheckCoverage(header, data_start, file_bytes));
  return header;
}

}  // namespace tessera::internal
