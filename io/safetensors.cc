#include "tessera/io/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tessera/base/atomic_file.h"
#include "tessera/base/json_limits.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/io/safetensors_reader.h"
#include "tessera/runtime/execution/transfer.h"
#include "tessera/runtime/runtime.h"

namespace tessera {
namespace {

using internal::Invalid;
using internal::kLargestHeader;
using internal::kMetadataKey;
using Json = nlohmann::json;

absl::StatusOr<Archive> Read(const std::string& path, internal::Device& device) {
  TESSERA_ASSIGN_OR_RETURN(auto file, internal::SafetensorsReader::Open(path));
  Archive archive = {.metadata = file.metadata()};
  for (const auto& [name, stored] : file.tensors()) {
    TESSERA_ASSIGN_OR_RETURN(archive.tensors[name], file.Read(name, device));
  }
  return archive;
}

absl::Status Write(const Archive& archive, const std::string& path) {
  // With the widest types first, every tensor is aligned.
  std::vector<std::pair<std::string, Tensor>> tensors(archive.tensors.begin(),
                                                      archive.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& entry) { return SizeOf(entry.second.dtype()); });
  Json header = Json::object();
  if (!archive.metadata.empty()) header[kMetadataKey] = archive.metadata;
  uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadataKey)
      return Invalid("the name ", kMetadataKey, " is reserved. Use another.");
    const uint64_t begin =
        std::exchange(offset, offset + tensor.shape().num_elements() * SizeOf(tensor.dtype()));
    header[name] = {
        {"dtype", internal::StoredNameOf(tensor.dtype())},
        {"shape", std::vector(tensor.shape().dims().begin(), tensor.shape().dims().end())},
        {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (text != header.dump(-1, ' ', false, Json::error_handler_t::ignore) ||
      text.size() > kLargestHeader) {
    return Invalid("its names and metadata must be UTF-8, and under 16 MiB in all. Make them so.");
  }
  TESSERA_RETURN_IF_ERROR(internal::CheckJsonLimits(text, internal::kMaxHeaderItems));
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_bytes = text.size();
  internal::AtomicFile file(path);
  file.Write({reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes)});
  file.Write(text);
  for (const auto& [name, tensor] : tensors) {
    TESSERA_ASSIGN_OR_RETURN(const std::string bytes,
                             internal::At(name, internal::BytesOf(tensor)));
    file.Write(bytes);
  }
  return file.Commit();
}

}  // namespace

absl::Status SaveSafetensors(const Archive& archive, const std::string& path) {
  return internal::At(path, Write(archive, internal::UserPath(path)));
}

absl::StatusOr<Archive> LoadSafetensors(Context& context, const std::string& path) {
  return LoadSafetensors(context, path, "CPU:0");
}

absl::StatusOr<Archive> LoadSafetensors(Context& context, const std::string& path,
                                        std::string_view device) {
  TESSERA_ASSIGN_OR_RETURN(const internal::DeviceRef target, internal::FindDevice(context, device));
  return internal::At(path, Read(path, *target));
}

}  // namespace tessera
