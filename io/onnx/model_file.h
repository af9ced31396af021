#pragma once

#include <filesystem>
#include <map>

#include "absl/strings/cord.h"
#include "tessera/io/onnx/format.pb.h"
#include "tessera/io/onnx/value.h"

namespace tessera::internal::onnx {

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return absl::InvalidArgumentError(
      absl::StrCat(parts..., ". Export or download the model again."));
}

// A tensor whose bytes have been located and checked for size, but not read yet.
struct StoredValue {
  // Loads a large tensor to the device. A small one is kept on the host, and unless it is int32 or
  // int64, on the device as well. With `narrow`, float32 is converted to that type on the device.
  absl::StatusOr<Value> Load(Device& device, std::optional<DType> narrow) const;

  DType dtype = DType::kFloat32;
  Shape shape{};
  absl::Cord bytes{};
  absl::Cord mapping{};  // The whole mapped file that `bytes` comes from.
};

// A model's file and its external data files, all memory-mapped.
class ModelFile {
 public:
  static absl::StatusOr<std::unique_ptr<ModelFile>> Open(const std::string& path);

  const file::Model& model() const { return model_; }
  // Finds the tensor's bytes. `dtype` must correspond to the tensor's data_type.
  absl::StatusOr<StoredValue> Locate(const file::Tensor& tensor, DType dtype);

 private:
  absl::Status LocateExternal(const file::Tensor& tensor, size_t wanted, StoredValue& stored);
  absl::StatusOr<std::filesystem::path> ResolveLocation(const std::string& location) const;

  absl::Cord mapping_;
  file::Model model_;
  std::filesystem::path path_;
  std::map<std::string, absl::Cord> external_;
};

}  // namespace tessera::internal::onnx
