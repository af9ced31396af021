#include "tessera/io/safetensors_reader.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/match.h"
#include "tessera/base/json_limits.h"
#include "tessera/base/suggest.h"
#include "tessera/base/text_file.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

// A multiple of 8, so that a piece ends on a whole byte in every type.
constexpr int64_t kPieceElements = 1 << 18;

absl::Status Unreadable(int cause) {
  return CannotRead(absl::StatusCode::kNotFound, cause,
                    "a safetensors file, or of the index of its shards");
}

// Reads an index file, and returns the name of each tensor's shard.
absl::StatusOr<std::map<std::string, std::string>> ReadWeightMap(const std::string& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, kLargestHeader);
  if (!bytes.ok()) return bytes.status();
  TESSERA_ASSIGN_OR_RETURN(const std::string text, DecodeText(*bytes));
  TESSERA_RETURN_IF_ERROR(CheckJsonLimits(text, kMaxHeaderItems));
  nlohmann::json index = nlohmann::json::parse(text, nullptr, false);
  if (!index.is_object() || !index["weight_map"].is_object()) {
    return Error(absl::StatusCode::kDataLoss, "it is no JSON object with a weight_map. Give the ",
                 "index of the shards, such as model.safetensors.index.json.");
  }
  std::map<std::string, std::string> weight_map;
  for (const auto& [name, value] : index["weight_map"].items()) {
    const fs::path shard = value.is_string() ? value.get<std::string>() : "";
    if (shard.empty() || shard.is_absolute() || std::ranges::count(shard, "..") > 0) {
      return Error(absl::StatusCode::kDataLoss, "its weight_map gives ", Quoted(name),
                   " no file within the index's folder. Copy the index again.");
    }
    weight_map[name] = shard;
  }
  return weight_map;
}

}  // namespace

absl::StatusOr<SafetensorsReader> SafetensorsReader::Open(const std::string& path) {
  SafetensorsReader reader;
  if (absl::EndsWithIgnoreCase(path, ".json")) {
    TESSERA_RETURN_IF_ERROR(reader.ReadIndex(UserPath(path)));
  } else {
    TESSERA_ASSIGN_OR_RETURN(reader.header_, reader.AddShard({UserPath(path), ""}));
  }
  return reader;
}

absl::Status SafetensorsReader::ReadIndex(const std::string& path) {
  TESSERA_ASSIGN_OR_RETURN(const auto weight_map, ReadWeightMap(path));
  std::set<std::string> shard_names;
  for (const auto& [name, shard] : weight_map) shard_names.insert(shard);
  for (const std::string& shard : shard_names) {
    TESSERA_ASSIGN_OR_RETURN(SafetensorsHeader header,
                             At(shard, AddShard({fs::path(path).parent_path() / shard, shard})));
    header_.metadata.merge(header.metadata);
    for (auto& [name, tensor] : header.tensors) {
      // Where several shards hold a name, the index says which one counts.
      const auto listed = weight_map.find(name);
      if (listed != weight_map.end() && listed->second != shard) continue;
      tensor.shard = shards_.size() - 1;
      header_.tensors.emplace(name, tensor);
    }
  }
  for (const auto& [name, shard] : weight_map) {
    if (header_.tensors.contains(name)) continue;
    return Error(absl::StatusCode::kDataLoss, "it puts ", Quoted(name), " into ", shard,
                 ", which lacks it. Copy the index and its shards again, from one source.");
  }
  return absl::OkStatus();
}

absl::StatusOr<SafetensorsHeader> SafetensorsReader::AddShard(Shard shard) {
  shards_.push_back(std::move(shard));
  TESSERA_ASSIGN_OR_RETURN(const uint64_t bytes, OpenShard(shards_.size() - 1));
  return ReadSafetensorsHeader(file_, bytes);
}

absl::StatusOr<uint64_t> SafetensorsReader::OpenShard(size_t index) {
  Shard& shard = shards_[index];
  file_.close();
  open_shard_ = index;
  // file_size comes first because it fails for a pipe, where open would wait for a writer.
  std::error_code error;
  const uint64_t bytes = fs::file_size(shard.path, error);
  if (error) return Unreadable(error.value());
  file_.open(shard.path, std::ios::binary);
  if (!file_) return Unreadable(errno);
  const fs::file_time_type modified = fs::last_write_time(shard.path, error);
  if (shard.modified.value_or(modified) != modified) {
    return Error(absl::StatusCode::kAborted, "it has changed during the load. Load it again.");
  }
  shard.modified = modified;
  return bytes;
}

const StoredTensor* SafetensorsReader::Find(const std::string& name) const {
  const auto found = header_.tensors.find(name);
  return found == header_.tensors.end() ? nullptr : &found->second;
}

std::string SafetensorsReader::MetadataOf(const std::string& key) const {
  const auto found = header_.metadata.find(key);
  return found == header_.metadata.end() ? "" : found->second;
}

absl::Status SafetensorsReader::ReadInPieces(
    const std::string& name,
    absl::FunctionRef<absl::Status(std::string_view, int64_t, int64_t)> take) {
  const StoredTensor& stored = header_.tensors.at(name);
  const std::string& shard = shards_[stored.shard].name;
  if (stored.shard != open_shard_) {
    TESSERA_RETURN_IF_ERROR(At(shard, OpenShard(stored.shard).status()));
  }
  file_.seekg(static_cast<int64_t>(stored.begin));
  std::string piece;
  const int64_t total = stored.shape.num_elements();
  for (int64_t first = 0; first < total; first += kPieceElements) {
    const int64_t count = std::min(kPieceElements, total - first);
    piece.resize(count * stored.type->bits / 8);
    if (!file_.read(piece.data(), std::ssize(piece))) {
      return At(shard, DamagedFile("it ends within ", Quoted(name)));
    }
    TESSERA_RETURN_IF_ERROR(take(piece, first, count));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SafetensorsReader::Read(const std::string& name, Device& device) {
  if (!device.accepts_ops()) return device.Refusal();
  const StoredTensor& stored = header_.tensors.at(name);
  const size_t element_bytes = SizeOf(stored.dtype());
  TESSERA_ASSIGN_OR_RETURN(Tensor tensor,
                           AllocateTensor(device, stored.dtype(), stored.shape, "LoadSafetensors"));
  std::vector<char> converted;
  const auto upload = [&](std::string_view bytes, int64_t first, int64_t count) {
    if (stored.type->convert != nullptr) {
      converted.resize(count * element_bytes);
      if (!stored.type->convert(bytes.data(), count, converted.data())) {
        return Error(absl::StatusCode::kUnimplemented, Quoted(name), " holds a ", stored.type->name,
                     " beyond the range of ", DTypeName(stored.dtype()), ". Save it as I64.");
      }
      bytes = {converted.data(), converted.size()};
    }
    char* to = ViewOf(tensor).as<char>() + first * element_bytes;
    return device.stream().CopyFromHost(to, bytes.data(), bytes.size());
  };
  TESSERA_RETURN_IF_ERROR(ReadInPieces(name, upload));
  return tensor;
}

absl::StatusOr<absl::crc32c_t> SafetensorsReader::Checksum(const std::string& name) {
  absl::crc32c_t sum{0};
  TESSERA_RETURN_IF_ERROR(ReadInPieces(name, [&](std::string_view bytes, int64_t, int64_t) {
    sum = absl::ExtendCrc32c(sum, bytes);
    return absl::OkStatus();
  }));
  return sum;
}

}  // namespace tessera::internal
