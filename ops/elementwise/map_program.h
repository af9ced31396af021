// Several elementwise ops fused into one CPU kernel. The kernel runs the ops' ordinary loops on one
// tile at a time, small enough for the first-level cache, so its results are bit-identical to those
// of the separate ops.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tessera/ops/elementwise/map_op.h"

namespace tessera::internal {

struct MapProgram {
  // A place is a numbered slot that holds one tile. The first kMaxProgramOperands places are for
  // the kernel's inputs, and the others hold the steps' results.
  static constexpr int kMaxProgramOperands = 10;
  static constexpr int kSlots = 2 * kMaxProgramOperands + 1;

  struct Step {
    std::string_view name;
    cpu::MapLoop loop = nullptr;
    std::array<int, 3> operands{};
    int result = 0;  // The last step writes the kernel's output instead.
  };

  std::vector<Step> steps;
  size_t widest = 1;  // The bytes of the largest element that a step reads.
  int64_t cost = 0;   // The work for each element, where one addition costs 1.
};

namespace cpu {
absl::Status RunMapProgram(const MapProgram& program, const KernelContext& context);
}  // namespace cpu

}  // namespace tessera::internal
