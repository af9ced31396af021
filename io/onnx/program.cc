#include "tessera/io/onnx/program.h"

#include <ranges>

namespace tessera::internal::onnx {
namespace {

// Appends every slot that the step reads or writes, including those within its branches.
void CollectSlots(const Step& step, std::vector<Slot>& slots) {
  slots.insert(slots.end(), step.inputs.begin(), step.inputs.end());
  slots.insert(slots.end(), step.outputs.begin(), step.outputs.end());
  for (const Block& branch : step.branches) {
    slots.insert(slots.end(), branch.outputs.begin(), branch.outputs.end());
    for (const Step& inner : branch.steps) CollectSlots(inner, slots);
  }
}

// Visits the steps backwards, so the first use of a value that it finds is the last to run.
// `is_needed` says which values are needed after the block, and is restored before returning.
void MarkLastUses(Block& block, std::vector<bool>& is_needed) {
  std::vector<Slot> marked;
  const auto mark = [&](Slot slot) {
    if (slot == kAbsent || is_needed[slot]) return false;
    is_needed[slot] = true;
    marked.push_back(slot);
    return true;
  };
  for (const Slot slot : block.outputs) mark(slot);
  for (Step& step : std::views::reverse(block.steps)) {
    for (Block& branch : step.branches) MarkLastUses(branch, is_needed);
    std::vector<Slot> slots;
    CollectSlots(step, slots);
    for (const Slot slot : slots) {
      if (mark(slot)) step.last_uses.push_back(slot);
    }
  }
  for (const Slot slot : marked) is_needed[slot] = false;
}

}  // namespace

std::vector<bool> FindLastUses(Block& main, size_t slot_count) {
  std::vector<bool> is_used(slot_count);
  MarkLastUses(main, is_used);
  for (const Slot slot : main.outputs) is_used[slot] = true;
  for (const Step& step : main.steps) {
    for (const Slot slot : step.last_uses) is_used[slot] = true;
  }
  return is_used;
}

}  // namespace tessera::internal::onnx
