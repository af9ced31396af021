// Positions in arrays, as generated code computes them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tessera/ops/support/walk.h"

namespace tessera::internal {

// A number in generated code that may differ between kernels of one family. See KernelFamilies.
std::string SizeText(int64_t number);

// An affine index: a constant plus multiples of variables whose ranges are known. Preserving this
// form through divisions shows which of a thread's elements are adjacent, and so can be loaded
// together.
class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}
  // An `int` variable of the generated code, in [0, count).
  static Index Variable(std::string name, int64_t count);

  friend Index operator+(Index a, const Index& b);
  friend Index operator*(Index index, int64_t factor);

  int64_t constant() const { return constant_; }
  int64_t lowest() const;
  int64_t highest() const;
  // Whether each variable is multiplied by a multiple of `step`.
  bool MovesInStepsOf(int64_t step) const;
  std::string ToString() const;

 private:
  friend class Statements;

  struct Term {
    std::string variable;
    int64_t count;
    int64_t factor;
  };

  // Returns {high, low} such that this index is high * step + low, and the smallest value of `low`
  // is in [0, step).
  std::pair<Index, Index> Split(int64_t step) const;

  std::vector<Term> terms_;
  int64_t constant_;
};

// Straight-line code in which no expression is computed twice. All loads, and the index arithmetic
// that they need, come before the other arithmetic, so that the loads are in flight together.
class Statements {
 public:
  // Load and Compute define a constant for the expression, and return its name.
  std::string Load(const std::string& expression) { return Define(expression, loads_); }
  std::string Compute(const std::string& expression) { return Define(expression, arithmetic_); }
  void Append(const std::string& statement);

  // Returns the quotient and the remainder. The index must never be negative.
  std::pair<Index, Index> Divide(const Index& index, int64_t divisor);
  // Clamps the index to [0, count).
  Index Clamp(const Index& index, int64_t count);
  // Where the element at a row-major position of `walk` lies in the walk's first operand.
  Index Offset(const Walk& walk, Index position);

  const std::string& loads() const { return loads_; }
  const std::string& arithmetic() const { return arithmetic_; }

 private:
  std::string Define(const std::string& expression, std::string& section);

  absl::flat_hash_map<std::string, std::string> names_;
  std::string loads_;
  std::string arithmetic_;
};

}  // namespace tessera::internal
