// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "tessera/internal/dtype_table.h"
#include "tessera/runtime/half.h"

#pragma GCC visibility push(default)
namespace tessera {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt32,
  kInt64,
  kUInt8,
  kBool,
  kInt8,
};

constexpr size_t SizeOf(DType dtype) {
  constexpr uint8_t kSizes[] = {TESSERA_DTYPE_TABLE(TESSERA_DTYPE_SIZE)};
  return kSizes[static_cast<int>(dtype)];
}

// "float32", "bfloat16", "uint8", "bool" and so on.
std::string_view DTypeName(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

// The dtype of a C++ type, if it has one.
template <typename T>
inline constexpr std::optional<DType> kDTypeOf =
#define TESSERA_MATCH(enumerator, type, ...) \
  std::is_same_v<T, type> ? std::optional(DType::enumerator):
    TESSERA_DTYPE_TABLE(TESSERA_MATCH) std::nullopt;
#undef TESSERA_MATCH

template <typename T>
concept Element = kDTypeOf<T>.has_value();

// A set of dtypes. It is a plain struct so that it can be a template argument.
struct DTypeSet {
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits |= 1U << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits >> static_cast<int>(dtype)) & 1; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits |= bits;
    return other;
  }
  std::string ToString() const;

  uint32_t bits = 0;
};

// These sets never grow, so that an app's code gets only the types that it was written for. To take
// a newer type too, add it: `kNumericTypes | DTypeSet{DType::kInt8}`.
inline constexpr DTypeSet kFloatingTypes = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                            DType::kBFloat16};
inline constexpr DTypeSet kIndexTypes = {DType::kInt32, DType::kInt64};
inline constexpr DTypeSet kSignedTypes = kFloatingTypes | kIndexTypes;
inline constexpr DTypeSet kNumericTypes = kSignedTypes | DTypeSet{DType::kUInt8};
inline constexpr DTypeSet kAllTypes = kNumericTypes | DTypeSet{DType::kBool};
// The number of types in kAllTypes, which are the first in DType.
inline constexpr int kDTypeCount = 8;

// Calls `visit(T{})` with the C++ type of `dtype`, if that is in kSet.
template <DTypeSet kSet = kAllTypes, typename Visitor>
[[gnu::always_inline]] inline void VisitDType(DType dtype, Visitor&& visit) {
#define TESSERA_VISIT(enumerator, type, ...)                       \
  case DType::enumerator:                                          \
    if constexpr (kSet.contains(DType::enumerator)) visit(type{}); \
    return;
  switch (dtype) { TESSERA_DTYPE_TABLE(TESSERA_VISIT) }
#undef TESSERA_VISIT
}

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The type in which arithmetic on T happens.
template <typename T>
using ComputeType = std::conditional_t<kIsHalf<T>, float, T>;

// False for every integer.
template <typename T>
  requires requires(T a, T b) { a != b; }
TESSERA_HOST_DEVICE bool IsNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

}  // namespace tessera
#pragma GCC visibility pop
