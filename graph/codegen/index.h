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

// A constant plus multiples of variables whose ranges are known. Keeping this form through
// divisions shows which elements of a thread are adjacent, and so can be loaded together.
class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}
  // An `int` of the generated code, from 0 to below `count`.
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

  // Into `high` and `low`, where this is high * step + low, and low starts from 0 to below `step`.
  std::pair<Index, Index> Split(int64_t step) const;

  std::vector<Term> terms_;
  int64_t constant_;
};

// Straight-line code in which nothing is computed twice. Its loads, and the positions that those
// need, come before all arithmetic, so that they are in flight together.
class Statements {
 public:
  // Each of these gives the name of a constant.
  std::string Load(const std::string& expression) { return Define(expression, loads_); }
  std::string Compute(const std::string& expression) { return Define(expression, arithmetic_); }
  void Append(const std::string& statement);

  // For an index that is never negative: the quotient and the remainder.
  std::pair<Index, Index> Divide(const Index& index, int64_t divisor);
  // Into [0, count).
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
