// Writes StableHLO, the language that PJRT plug-ins compile, as text in MLIR's generic form.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "tessera/device/stablehlo/index_source.h"
#include "tessera/internal/dtype_sets.h"
#include "tessera/runtime/attrs.h"

namespace tessera::internal::hlo {

// An element type. Beside the dtypes there is uint64, for random bits.
struct Type {
  constexpr Type(DTypeKind kind, int bits) : kind(kind), bits(bits) {}
  constexpr Type(DType dtype)
      : kind(kDTypeKinds[static_cast<int>(dtype)]),
        bits(8 * static_cast<int>(SizeOf(dtype))),
        is_bfloat(dtype == DType::kBFloat16) {}
  bool operator==(const Type&) const = default;

  bool is_floating() const { return kind == DTypeKind::kFloating; }
  bool is_bool() const { return kind == DTypeKind::kLogical; }
  std::string ToString() const;

  DTypeKind kind;
  int bits;
  bool is_bfloat = false;
};

inline constexpr Type kUInt64(DTypeKind::kUnsigned, 64);

struct TensorType {
  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const;
  std::string ToString() const;

  Type type = DType::kFloat32;
  Ints dims{};
};

class Builder;

// An argument, or the result of an instruction.
struct Value : TensorType {
  Builder* builder = nullptr;
  std::string name{};
  IndexSource source{};
};

using Values = std::vector<Value>;

struct Instruction {
  std::string_view name;  // "stablehlo.add"
  Values operands{};
  std::vector<TensorType> results{};
  std::string attributes{};
  std::vector<std::string> regions{};
};

// A function that computes one value of a larger one.
struct Excerpt {
  std::string text;
  // Its arguments, as positions among those of the larger function.
  std::vector<size_t> arguments;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value AddArgument(const TensorType& type);
  // `elements` are dense and row-major, in host memory.
  Value AddConstant(const TensorType& type, const void* elements);
  Values AddAll(const Instruction& instruction);
  Value Add(const Instruction& instruction) { return AddAll(instruction)[0]; }

  // Returns the text of a region, such as a reduction's or a loop's body. Instructions that `body`
  // adds go into the region instead of the enclosing function.
  std::string WriteRegion(absl::Span<const TensorType> arguments,
                          absl::FunctionRef<Values(const Values&)> body);
  // The text of the whole function.
  std::string Finish(const Values& results) const;
  // Returns a function that computes only `result`, if that is exact and takes little time beside
  // the whole: it needs integers alone, and none of the function's products or loops.
  std::optional<Excerpt> CheapExcerpt(const Value& result) const;

 private:
  // An instruction as it is written, with its regions.
  struct Statement {
    std::string text;
    Values results;
    bool is_costly = false;
  };

  Value NewValue(const TensorType& type);

  Values arguments_;
  std::vector<Statement> body_;
  int value_count_ = 0;
};

// An attribute's value: "array<i64: 1, 2>".
std::string IntArray(absl::Span<const int64_t> numbers);

}  // namespace tessera::internal::hlo
