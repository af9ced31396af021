// A model after import: checked, in order, and with its functions inlined.
#pragma once

#include <string>
#include <vector>

#include "tessera/io/onnx.h"
#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {

// The index of a value. Slots are unique in the whole program, branches included.
using Slot = int;
inline constexpr Slot kAbsent = -1;

struct Step;

struct Block {
  std::vector<Step> steps;
  std::vector<Slot> outputs;
};

struct Step {
  const Operator* op = nullptr;
  std::string name{};
  Node::Form form{};
  std::vector<Slot> inputs{};
  std::vector<Slot> outputs{};
  std::vector<Block> branches{};  // For an If: the then branch and the else branch.
  std::vector<Slot> last_uses{};  // The values that no later step needs.
};

struct Program {
  // With the dtypes that the file declares, before any conversion to 16 bits.
  std::vector<OnnxValueInfo> inputs;
  std::vector<OnnxValueInfo> outputs;
  std::vector<Slot> input_slots;
  Block main;
  std::vector<Value> constants;  // One for each slot, but set only for the constants.
  bool is_quantized = false;
};

// Fills in the steps' `last_uses`. Returns, for each slot, whether the program uses it.
std::vector<bool> FindLastUses(Block& main, size_t slot_count);

}  // namespace tessera::internal::onnx
