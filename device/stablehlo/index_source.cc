#include "tessera/device/stablehlo/index_source.h"

#include <algorithm>
#include <cstring>

namespace tessera::internal::hlo {
namespace {

template <typename Integer>
std::optional<int64_t> Largest(const char* elements, int64_t count) {
  Integer smallest = 0;
  Integer largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    // The elements may lie in a file's bytes, at any alignment.
    Integer element = 0;
    std::memcpy(&element, elements + i * sizeof(Integer), sizeof(Integer));
    smallest = std::min(smallest, element);
    largest = std::max(largest, element);
  }
  if (count == 0 || smallest < 0) return std::nullopt;
  return largest;
}

}  // namespace

std::optional<int64_t> LargestIndex(DType dtype, const void* elements, int64_t count) {
  const auto* bytes = static_cast<const char*>(elements);
  if (dtype == DType::kInt32) return Largest<int32_t>(bytes, count);
  if (dtype == DType::kInt64) return Largest<int64_t>(bytes, count);
  return std::nullopt;
}

}  // namespace tessera::internal::hlo
