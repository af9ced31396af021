#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <vector>

#include "absl/crc/crc32c.h"
#include "tessera/io/safetensors_header.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// Reads one tensor at a time, straight into a device, from a safetensors file or from the shards
// that an index names. Not thread-safe. Errors name the shard but not `path`, which the caller
// should add.
class SafetensorsReader {
 public:
  // A path that ends in .json is an index. Every header is read and checked here.
  static absl::StatusOr<SafetensorsReader> Open(const std::string& path);

  const std::map<std::string, StoredTensor>& tensors() const { return header_.tensors; }
  const std::map<std::string, std::string>& metadata() const { return header_.metadata; }
  // Returns null if there is no tensor of that name.
  const StoredTensor* Find(const std::string& name) const;
  // Returns "" if the metadata has no such key.
  std::string MetadataOf(const std::string& key) const;

  // `name` must be among tensors().
  absl::StatusOr<Tensor> Read(const std::string& name, Device& device);
  // The CRC-32C of the tensor's bytes as they are stored in the file.
  absl::StatusOr<absl::crc32c_t> Checksum(const std::string& name);

 private:
  struct Shard {
    std::string path;
    std::string name;  // As the index has it. Empty without an index.
    std::optional<std::filesystem::file_time_type> modified{};
  };

  absl::Status ReadIndex(const std::string& path);
  absl::StatusOr<SafetensorsHeader> AddShard(Shard shard);
  // Opens a shard and returns its size. Only one shard is open at a time, because a model may have
  // hundreds.
  absl::StatusOr<uint64_t> OpenShard(size_t index);
  // Calls `take(bytes, first element, count)` for each piece of a tensor's data.
  absl::Status ReadInPieces(
      const std::string& name,
      absl::FunctionRef<absl::Status(std::string_view, int64_t, int64_t)> take);

  SafetensorsHeader header_;
  std::vector<Shard> shards_;
  std::ifstream file_;
  size_t open_shard_ = 0;
};

}  // namespace tessera::internal
