// The sets of dtypes that tessera's own ops take. Unlike the public sets in dtype.h, these include
// every type that is added to TESSERA_DTYPE_TABLE. Not for apps.
#pragma once

#include <iterator>

#include "tessera/runtime/dtype.h"

namespace tessera::internal {

enum class DTypeKind { kFloating, kSigned, kUnsigned, kLogical };

inline constexpr DTypeKind kDTypeKinds[] = {TESSERA_DTYPE_TABLE(TESSERA_DTYPE_KIND)};
inline constexpr int kKnownDTypeCount = std::size(kDTypeKinds);

// False for an integer that was cast to DType but matches no enumerator.
constexpr bool IsKnown(DType dtype) { return static_cast<int>(dtype) < kKnownDTypeCount; }

constexpr DTypeSet DTypesOfKind(DTypeKind kind) {
  // nvcc would turn plain braces into a list that holds the first type.
  DTypeSet set(std::initializer_list<DType>{});
  for (int i = 0; i < kKnownDTypeCount; ++i) {
    if (kDTypeKinds[i] == kind) set = set | DTypeSet{static_cast<DType>(i)};
  }
  return set;
}

inline constexpr DTypeSet kBoolType = DTypesOfKind(DTypeKind::kLogical);
inline constexpr DTypeSet kIntegerTypes =
    DTypesOfKind(DTypeKind::kSigned) | DTypesOfKind(DTypeKind::kUnsigned);
inline constexpr DTypeSet kSignedArithmeticTypes =
    DTypesOfKind(DTypeKind::kFloating) | DTypesOfKind(DTypeKind::kSigned);
inline constexpr DTypeSet kArithmeticTypes = DTypesOfKind(DTypeKind::kFloating) | kIntegerTypes;
inline constexpr DTypeSet kEveryType = kArithmeticTypes | kBoolType;

}  // namespace tessera::internal
