// The JSON header of a safetensors file.
#pragma once

#include <istream>
#include <map>
#include <string>

#include "tessera/base/status.h"
#include "tessera/io/stored_types.h"
#include "tessera/runtime/shape.h"

namespace tessera::internal {

inline constexpr uint64_t kLargestHeader = 16 << 20;
inline constexpr size_t kMaxHeaderItems = size_t{1} << 21;  // Enough for 150,000 tensors.
inline constexpr char kMetadataKey[] = "__metadata__";

struct StoredTensor {
  DType dtype() const { return type->dtype; }

  const StoredType* type = nullptr;
  Shape shape{};       // The shape after loading; see StoredType::is_complex.
  uint64_t begin = 0;  // A byte offset from the start of the tensor's file.
  uint64_t end = 0;
  size_t shard = 0;
};

struct SafetensorsHeader {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Also checks that the tensors cover the rest of the file exactly.
absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(std::istream& file, uint64_t file_bytes);

template <typename... Parts>
absl::Status DamagedFile(const Parts&... parts) {
  return Error(absl::StatusCode::kDataLoss, parts...,
               ". It is damaged, or no safetensors file. Copy it again, or use another.");
}

}  // namespace tessera::internal
