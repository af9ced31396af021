// The element types of the safetensors format, and what each is loaded as.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "tessera/runtime/dtype.h"

namespace tessera::internal {

struct StoredType {
  // Converts `count` elements. Returns false if one does not fit in `dtype`.
  using Convert = bool (*)(const char* from, int64_t count, void* to);

  std::string_view name;
  int bits;  // The size of one element in the file.
  DType dtype;
  Convert convert = nullptr;  // Null if the bytes are those of `dtype` already.
  // A complex tensor is loaded with an extra last axis of two: the real and the imaginary part.
  bool is_complex = false;
};

absl::StatusOr<const StoredType*> FindStoredType(std::string_view name);

std::string_view StoredNameOf(DType dtype);

}  // namespace tessera::internal
