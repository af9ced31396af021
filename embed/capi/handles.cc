#include "tessera/embed/capi/handles.h"

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "tessera/base/version.h"
#include "tessera/internal/dtype_sets.h"

namespace tessera::capi {

using internal::Invalid;

absl::Status MissingArgument(std::string_view names, size_t position) {
  const std::vector<std::string_view> each = absl::StrSplit(names, ", ");
  return Invalid("`", each[position], "` is null, or a handle of another type. Pass a valid one.");
}

tessera_status* Serve(const char* function, absl::FunctionRef<absl::Status()> body) {
  absl::Status status;
  try {
    status = body();
  } catch (const std::bad_alloc&) {
    status = internal::Exhausted("the host is out of memory. Check the sizes that were passed.");
  } catch (const std::exception& error) {
    status = Invalid(error.what(), ". Check the sizes that were passed.");
  }
  return status.ok() ? nullptr : new tessera_status{{internal::At(function, status)}};
}

absl::Status Give(const Tensor& tensor, tessera_tensor** handle) {
  TESSERA_RETURN_IF_ERROR(tensor.status());
  *handle = new tessera_tensor{{tensor}};
  return absl::OkStatus();
}

absl::Status CopyTextToCaller(const std::string& text, char** out) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  *out = copy;
  return absl::OkStatus();
}

absl::Status CheckSize(const void* given, size_t known, bool is_input) {
  const size_t size = *static_cast<const size_t*>(given);
  if (size < known || size > 4096)
    return Invalid("the struct's `size` is ", size, ". Set it to the struct's sizeof.");
  const auto* bytes = static_cast<const char*>(given);
  if (!is_input || std::all_of(bytes + known, bytes + size, [](char byte) { return byte == 0; }))
    return absl::OkStatus();
  return internal::Error(absl::StatusCode::kUnimplemented, "the struct sets a field that tessera ",
                         kVersion, " lacks. Use a newer tessera.");
}

#define TESSERA_CHECK_NUMBER(enumerator, type, kind, name, c_name, ...) \
  static_assert(static_cast<int>(DType::enumerator) == (c_name));
TESSERA_DTYPE_TABLE(TESSERA_CHECK_NUMBER)
#undef TESSERA_CHECK_NUMBER

absl::StatusOr<DType> ToDType(int32_t dtype) {
  if (dtype >= 0 && dtype < internal::kKnownDTypeCount) return static_cast<DType>(dtype);
  return Invalid("there is no dtype ", dtype, ". Use TESSERA_FLOAT32 or one of its kin.");
}

absl::StatusOr<Shape> ToShape(const int64_t* dims, size_t rank) {
  if (rank > Shape::kMaxRank)
    return Invalid("the rank is ", rank, ". Give at most ", Shape::kMaxRank, ".");
  if (rank > 0) TESSERA_REQUIRE(dims);
  const Shape shape(absl::MakeConstSpan(dims, rank));
  TESSERA_RETURN_IF_ERROR(shape.status());
  return shape;
}

}  // namespace tessera::capi

using tessera::capi::IsValidArgument;

uint32_t tessera_abi_version() { return TESSERA_ABI_VERSION; }

const char* tessera_version() { return tessera::kVersion.data(); }

int32_t tessera_status_code(const tessera_status* status) {
  return IsValidArgument(status) ? status->value.raw_code() : 0;
}

const char* tessera_status_message(const tessera_status* status) {
  return IsValidArgument(status) ? status->message.c_str() : "";
}

void tessera_status_free(tessera_status* status) { tessera::capi::Free(status); }

void tessera_text_free(char* text) { std::free(text); }
