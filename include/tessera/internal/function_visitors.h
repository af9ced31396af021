// How a Function takes its arguments and its result apart, and puts them together. Not for apps.
#pragma once

#include <algorithm>
#include <boost/pfr/tuple_size.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/fixed_array.h"
#include "tessera/internal/function_cache.h"
#include "tessera/internal/nested.h"

namespace tessera::internal {

struct ArgumentFlattener {
  void Leaf(const Tensor& tensor) { flat.tensors.push_back(tensor); }
  void Leaf(const Variable& variable) { flat.variables.push_back(variable); }
  void Leaf(const Shape& shape) { flat.values += shape.ToString(); }
  template <typename T>
  void Leaf(const T& value) {
    static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>,
                  "A Function takes tensors, variables, shapes, numbers, enums and strings, and "
                  "containers, spans, tuples, optionals, variants and plain structs of those.");
    flat.values.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  FlatArguments flat;
};

template <typename... Values>
FlatArguments Flatten(const Values&... values) {
  ArgumentFlattener flattener;
  (WalkNested(values, flattener), ...);
  return std::move(flattener.flat);
}

// Whether both hold the very same tensors and variables, and equal values.
[[gnu::visibility("default")]] bool AreIdentical(const FlatArguments& a, const FlatArguments& b);

// Replaces the tensors in a copy of the arguments with the trace's symbolic tensors.
class ArgumentBinder {
 public:
  explicit ArgumentBinder(const std::vector<Tensor>& tensors) : next_(tensors.begin()) {}

  // A span is redirected to a copy of its elements, so that the caller's elements do not change.
  template <View T>
  void Take(T& view) {
    using Element = std::ranges::range_value_t<T>;
    using Reference = std::remove_reference_t<std::ranges::range_reference_t<T>>;
    constexpr bool kIsConstantData = std::is_const_v<Reference> && std::is_scalar_v<Element>;
    if constexpr (!kIsConstantData && !std::is_const_v<T> &&
                  std::is_constructible_v<T, Element*, size_t>) {
      auto copy = std::make_shared<absl::FixedArray<Element>>(view.begin(), view.end());
      WalkNested(*copy, *this);
      view = T(copy->data(), copy->size());
      is_unchanged_.emplace_back(
          [copy, before = Flatten(*copy)] { return AreIdentical(before, Flatten(*copy)); });
    } else {
      for (const auto& element : view) WalkNested(element, *this);
    }
  }

  template <typename T>
  void Leaf(T& leaf) {
    static_assert(!std::is_same_v<T, const Tensor>,
                  "A Function cannot trace a const Tensor inside an argument. Pass it in a vector, "
                  "a span or a field that is not const.");
    if constexpr (std::is_same_v<T, Tensor>) leaf = *next_++;
  }

  // A replay could not repeat a write through a span.
  absl::Status CheckSpansAreUnchanged() const {
    if (std::ranges::all_of(is_unchanged_, [](const auto& check) { return check(); })) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(
        "its body writes to the elements of a span. Return the new values instead.");
  }

 private:
  std::vector<Tensor>::const_iterator next_;
  std::vector<std::function<bool()>> is_unchanged_;  // These also keep the copies alive.
};

struct AnyField {
  template <typename T>
  operator T() const;
};

template <typename Derived>
struct AnyBaseOf {
  template <typename Base>
    requires(std::is_base_of_v<Base, Derived> && !std::is_same_v<Base, Derived>)
  operator Base() const;
};

// Boost.PFR cannot list the fields of a struct that has a base class or a C array. The first test
// detects a base class: only then can the first initializer convert to a base of T. The second
// detects an array, which initialization with parentheses, unlike braces, cannot fill.
template <typename T>
constexpr bool HasListableFields() {
  if constexpr (requires { T(AnyBaseOf<T>()); } && !requires { T(AnyBaseOf<void>()); }) {
    return false;
  } else {
    return []<size_t... kField>(std::index_sequence<kField...>) {
      return requires { T((void(kField), AnyField())...); };
    }(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
  }
}

// A result may be of any type that can be copied. Parts that match this concept are copied whole,
// and are not searched for tensors.
template <typename T>
concept OpaqueResult =
    std::is_const_v<T> || std::is_trivially_copyable_v<T> || (Struct<T> && !HasListableFields<T>());

// Moves the tensors out of a result.
struct ResultFlattener {
  template <OpaqueResult T>
  void Take(T&) {}
  template <typename T>
  void Leaf(T& leaf) {
    if constexpr (std::is_same_v<T, Tensor>) tensors.push_back(std::move(leaf));
  }

  std::vector<Tensor>& tensors;
};

// Puts a call's tensors into a copy of the traced result. If the call has failed, every tensor and
// every status in the result gets the error.
class ResultBinder {
 public:
  explicit ResultBinder(FlatResult& result)
      : next_(result.tensors.begin()), failed_(result.failed) {}

  template <OpaqueResult T>
  void Take(T&) {}
  template <typename T>
  void Take(absl::StatusOr<T>& outcome) {
    if (outcome.ok() && !failed_.is_null()) outcome = absl::StatusOr<T>(failed_.status());
    if (outcome.ok()) WalkNested(*outcome, *this);
  }

  void Leaf(Tensor& tensor) {
    if (failed_.is_null()) {
      tensor = std::move(*next_++);
    } else {
      tensor = failed_;
    }
  }
  void Leaf(absl::Status& status) {
    if (!failed_.is_null()) status.Update(failed_.status());
  }
  template <typename T>
  void Leaf(T&) {}

 private:
  std::vector<Tensor>::iterator next_;
  const Tensor& failed_;
};

template <typename Signature>
Signature* SignatureOf(std::function<Signature>);

}  // namespace tessera::internal
