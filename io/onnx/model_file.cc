#include "tessera/io/onnx/model_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/base/text_file.h"
#include "tessera/runtime/device.h"

namespace tessera::internal::onnx {
namespace {

namespace fs = std::filesystem;

absl::Status Unreadable(int cause) {
  return CannotRead(absl::ErrnoToStatusCode(cause), cause,
                    "a readable model that has its external data beside it");
}

absl::StatusOr<absl::Cord> MapFile(const fs::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return Unreadable(errno);
  const absl::Cleanup close_it = [&] { close(descriptor); };
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0) return Unreadable(errno);
  if (!S_ISREG(facts.st_mode)) return Invalid("is no regular file. Name the file itself.");
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return absl::Cord();
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) {
    return Exhausted("cannot be mapped: ", std::generic_category().message(errno),
                     ". Raise the process's limit of address space.");
  }
  absl::Cord bytes = absl::MakeCordFromExternal({static_cast<const char*>(address), size},
                                                [=] { munmap(address, size); });
  if (bytes.StartsWith("version https://git-lfs")) {
    return Invalid("is a Git LFS pointer, not the data. Fetch that with `git lfs pull`.");
  }
  return bytes;
}

// Without this, every page that has been read would count as the process's resident memory until
// the model is loaded. The pages stay in the page cache, and are mapped again if they are read.
void DropResidentPages(const absl::Cord& mapping) {
  for (const std::string_view whole : mapping.Chunks()) {
    madvise(const_cast<char*>(whole.data()), whole.size(), MADV_DONTNEED);
  }
}

bool IsWithin(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

template <typename Numbers>
absl::Cord BytesOfList(const Numbers& numbers, size_t element_bytes) {
  // A narrow element is in the low bytes of its number.
  std::string bytes;
  for (const auto& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), element_bytes);
  }
  return absl::Cord(std::move(bytes));
}

absl::Cord InlineBytes(const file::Tensor& tensor, DType dtype) {
  if (tensor.has_raw_data()) return tensor.raw_data();
  if (dtype == DType::kFloat32) return BytesOfList(tensor.float_data(), sizeof(float));
  if (dtype == DType::kFloat64) return BytesOfList(tensor.double_data(), sizeof(double));
  if (dtype == DType::kInt64) return BytesOfList(tensor.int64_data(), sizeof(int64_t));
  return BytesOfList(tensor.int32_data(), SizeOf(dtype));
}

}  // namespace

absl::StatusOr<Value> StoredValue::Load(Device& device, std::optional<DType> narrow) const {
  const auto piece = [&](size_t offset, size_t count) {
    std::string part(bytes.Subcord(offset, count));
    if (dtype == DType::kBool) std::ranges::replace_if(part, [](char c) { return c != 0; }, 1);
    return part;
  };
  const DType kept = dtype == DType::kFloat32 ? narrow.value_or(dtype) : dtype;
  if (shape.num_elements() <= kMaxFoldedElements) {
    Value value = Value::OfBytes(dtype, shape, piece(0, bytes.size()));
    // Small integers are mostly shapes and axes, which never reach the device.
    if (kIndexTypes.contains(dtype)) return value;
    value.tensor = value.On(device, kept);
    TESSERA_RETURN_IF_ERROR(value.tensor.status());
    return value;
  }
  constexpr size_t kPieceBytes = size_t{1} << 20;
  TESSERA_ASSIGN_OR_RETURN(Tensor tensor, AllocateTensor(device, kept, shape, "a model's weights"));
  char* to = ViewOf(tensor).as<char>();
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    std::string part = piece(offset, kPieceBytes);
    if (kept != dtype) part = Narrowed(part, kept);
    TESSERA_RETURN_IF_ERROR(device.stream().CopyFromHost(to, part.data(), part.size()));
    to += part.size();
    DropResidentPages(mapping);
  }
  return Value::OfTensor(std::move(tensor));
}

absl::StatusOr<std::unique_ptr<ModelFile>> ModelFile::Open(const std::string& path) {
  TESSERA_ASSIGN_OR_RETURN(const absl::Cord bytes, MapFile(path));
  if (bytes.size() > INT32_MAX) {
    return Invalid("is over 2 GiB, which the format does not allow. Save it with external data.");
  }
  auto opened = std::make_unique<ModelFile>();
  opened->path_ = path;
  opened->mapping_ = bytes;
  if (!opened->model_.ParseFromString(bytes) || !opened->model_.has_graph()) {
    return Damaged("is cut short, damaged, or no ONNX model");
  }
  return opened;
}

absl::StatusOr<StoredValue> ModelFile::Locate(const file::Tensor& tensor, DType dtype) {
  StoredValue stored = {dtype, Shape(tensor.dims())};
  TESSERA_RETURN_IF_ERROR(stored.shape.status());
  const size_t wanted = stored.shape.num_elements() * SizeOf(dtype);
  constexpr int kExternal = 1;
  if (tensor.data_location() == kExternal) {
    TESSERA_RETURN_IF_ERROR(LocateExternal(tensor, wanted, stored));
  } else {
    stored.mapping = mapping_;
    stored.bytes = InlineBytes(tensor, dtype);
  }
  if (stored.bytes.size() != wanted) {
    return Damaged(DTypeName(dtype), stored.shape.ToString(), " takes ", wanted,
                   " bytes, but there are ", stored.bytes.size());
  }
  return stored;
}

// External data must lie within the model's folder. Hugging Face's cache, however, makes each file
// of a model a symbolic link into one folder of blobs, so a link may also lead to the folder that
// holds the real model file.
absl::StatusOr<fs::path> ModelFile::ResolveLocation(const std::string& location) const {
  const absl::Status outside =
      Error(absl::StatusCode::kPermissionDenied,
            "is outside the model's folder. Put the data beside the model, and name it so.");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    return outside;
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(path_, error).parent_path(), error);
  const fs::path real_model = error ? fs::path() : fs::canonical(path_, error);
  const fs::path real = error ? fs::path() : fs::canonical(folder / relative, error);
  if (error) return Unreadable(error.value());
  if (IsWithin(real, folder) || real.parent_path() == real_model.parent_path()) return real;
  return outside;
}

absl::Status ModelFile::LocateExternal(const file::Tensor& tensor, size_t wanted,
                                       StoredValue& stored) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = wanted;
  for (const file::Tensor::Entry& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    if (!absl::SimpleAtoi(entry.value(), entry.key() == "offset" ? &offset : &length)) {
      return Damaged("its ", entry.key(), " is ", Quoted(entry.value()));
    }
  }
  const std::string place = absl::StrCat("its external data ", Quoted(location));
  if (!external_.contains(location)) {
    TESSERA_ASSIGN_OR_RETURN(const fs::path path, At(place, ResolveLocation(location)));
    TESSERA_ASSIGN_OR_RETURN(external_[location], At(place, MapFile(path)));
  }
  const absl::Cord& bytes = external_[location];
  if (offset > bytes.size() || length > bytes.size() - offset) {
    return Damaged(place, " has ", bytes.size(), " bytes, too few for ", length, " at ", offset);
  }
  stored.bytes = bytes.Subcord(offset, length);
  stored.mapping = bytes;
  return absl::OkStatus();
}

}  // namespace tessera::internal::onnx
