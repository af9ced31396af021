// The traversal of nested values that Function, ToDevice, Loader and Model share. Not for apps.
#pragma once

#include <boost/pfr/core.hpp>
#include <cstddef>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "absl/status/statusor.h"
#include "tessera/runtime/tensor.h"

namespace tessera::internal {

template <typename T, typename Plain>
concept Is = std::is_same_v<std::remove_const_t<T>, Plain>;

template <typename T>
concept TupleLike = requires { std::tuple_size<std::remove_const_t<T>>::value; };

template <typename T>
concept VariantLike = requires { std::variant_size<std::remove_const_t<T>>::value; };

template <typename T>
concept OptionalLike = requires(std::remove_const_t<T> value) {
  value.has_value();
  value.reset();
  *value;
};

template <typename T>
concept StatusOrLike = Is<T, absl::StatusOr<typename T::value_type>>;

template <typename T>
concept Struct = std::is_aggregate_v<T> && std::is_class_v<T> && !TupleLike<T>;

template <typename T>
concept Container = std::ranges::sized_range<T> && !Struct<T>;

// A range, such as a span, whose copies refer to the same elements.
template <typename T>
concept View =
    Container<T> && std::is_trivially_copyable_v<T> && std::is_class_v<T> && !TupleLike<T> &&
    std::is_same_v<std::ranges::range_reference_t<const T>,
                   std::ranges::range_reference_t<std::remove_const_t<T>>>;

// Visits the parts of `value`, depth first, through containers, optionals, StatusOrs, variants,
// tuples and structs.
//
// If the visitor has a `Take(part)` overload for a part, that overload handles the whole part.
// Every other part that cannot be split further goes to `Leaf(part)`. Container sizes, variant
// indices and whether a value is present are leaves too, so the leaves also describe the structure.
template <typename T, typename Visitor>
void WalkNested(T& value, Visitor& visitor) {
  const auto walk = [&](auto&... parts) { (WalkNested(parts, visitor), ...); };
  if constexpr (requires { visitor.Take(value); }) {
    visitor.Take(value);
  } else if constexpr (OptionalLike<T>) {
    const bool present = value.has_value();
    walk(present);
    if (present) walk(*value);
  } else if constexpr (StatusOrLike<T>) {
    walk(value.status());
    if (value.ok()) walk(*value);
  } else if constexpr (VariantLike<T>) {
    const size_t index = value.index();
    walk(index);
    std::visit(walk, value);
  } else if constexpr (Container<T>) {
    const size_t size = std::ranges::size(value);
    walk(size);
    for (auto&& element : value) {
      if constexpr (std::is_same_v<std::ranges::range_value_t<T>, bool>) {
        const bool bit = element;  // A vector<bool> gives proxies.
        walk(bit);
      } else {
        walk(element);
      }
    }
  } else if constexpr (TupleLike<T>) {
    std::apply(walk, value);
  } else if constexpr (Struct<T>) {
    boost::pfr::for_each_field(value, [&](auto& field) { WalkNested(field, visitor); });
  } else {
    visitor.Leaf(value);
  }
}

}  // namespace tessera::internal
