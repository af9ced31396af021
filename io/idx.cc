#include "tessera/io/idx.h"

#include <zlib.h>

#include <cerrno>

#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/runtime/attrs.h"
#include "tessera/runtime/device_scope.h"

namespace tessera {
namespace {

constexpr int64_t kLargestFile = int64_t{4} << 30;

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return internal::Error(absl::StatusCode::kDataLoss, parts..., ". Download it again.");
}

// The buffer grows as data arrives, so a header that overstates the size costs no memory.
absl::StatusOr<std::vector<uint8_t>> ReadUpTo(gzFile file, size_t count) {
  std::vector<uint8_t> bytes;
  for (size_t got = 1; got > 0 && bytes.size() < count;) {
    const size_t old = bytes.size();
    bytes.resize(std::min<size_t>(count, old + (1 << 20)));
    got = gzfread(&bytes[old], 1, bytes.size() - old, file);
    bytes.resize(old + got);
  }
  int code = Z_OK;
  gzerror(file, &code);
  if (code == Z_ERRNO) {
    return internal::CannotRead(absl::StatusCode::kInvalidArgument, errno, "an IDX file");
  }
  if (code != Z_OK)
    return Damaged("its gzip data is ", code == Z_BUF_ERROR ? "truncated" : "damaged");
  return bytes;
}

absl::StatusOr<Shape> ReadShape(gzFile file) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<uint8_t> magic, ReadUpTo(file, 4));
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[2] != 8) {
    return internal::Invalid(
        "it does not begin as an IDX file of unsigned bytes. Give one such as MNIST's.");
  }
  TESSERA_ASSIGN_OR_RETURN(const std::vector<uint8_t> sizes, ReadUpTo(file, size_t{4} * magic[3]));
  if (sizes.size() < size_t{4} * magic[3]) return Damaged("it is truncated within its header");
  Ints dims(magic[3]);
  for (size_t i = 0; i < sizes.size(); ++i) dims[i / 4] = dims[i / 4] << 8 | sizes[i];
  const Shape shape(dims);
  TESSERA_RETURN_IF_ERROR(shape.status());
  if (shape.num_elements() <= kLargestFile) return shape;
  return internal::Invalid("its shape ", shape.ToString(), " holds over 4 GiB. Split it.");
}

absl::StatusOr<Tensor> Read(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose_r);
  if (file == nullptr) {
    return internal::CannotRead(absl::StatusCode::kNotFound, errno, "an IDX file");
  }
  TESSERA_ASSIGN_OR_RETURN(const Shape shape, ReadShape(file.get()));
  TESSERA_ASSIGN_OR_RETURN(const std::vector<uint8_t> values,
                           ReadUpTo(file.get(), shape.num_elements() + 1));
  if (std::ssize(values) != shape.num_elements()) {
    return Damaged("it is ", std::ssize(values) < shape.num_elements() ? "truncated" : "too long",
                   " for its shape ", shape.ToString());
  }
  const Tensor tensor = Constant(values, shape);
  TESSERA_RETURN_IF_ERROR(tensor.status());
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> LoadIdx(Context& context, const std::string& path) {
  const DeviceScope on_cpu(context, "CPU:0");
  return internal::At(path, Read(internal::UserPath(path)));
}

}  // namespace tessera
