// Generators for elementwise kernels, row kernels and slice updates.
#include <bit>

#include "absl/strings/substitute.h"
#include "tessera/graph/codegen/element_emitter.h"
#include "tessera/graph/codegen/generators.h"

namespace tessera::internal {

std::pair<std::string, LaunchShape> ForEachItem(int64_t count, const std::string& code,
                                                CardTarget target) {
  const int threads = count < int64_t{256} * target.sm_count ? 64 : 256;
  return {absl::Substitute(R"(  const int item = blockIdx.x * $0 + threadIdx.x;
  WaitForEarlierKernels();
  if (item >= $1) return;
$2)",
                           threads, SizeText(count), code),
          {CeilDivide(count, threads), threads}};
}

Node GenerateMap(const Generation& generation, const FusionGroup& group) {
  KernelWriter kernel = generation.NewKernel(group.outputs);
  ElementEmitter emitter(kernel, group);
  // A small kernel runs and compiles faster with one element for each thread.
  const bool is_small = group.size <= int64_t{512} * generation.target.sm_count;
  const int64_t width = is_small ? 1 : PackWidthFor(generation.graph, group, group.size);
  emitter.StoreOutputs(Index::Variable("item", group.size / width) * width, width);
  const auto [body, shape] = ForEachItem(group.size / width, emitter.Text(), generation.target);
  return kernel.Finish(group, body, shape,
                       group.reads_in_order ? Overwrites::kAnyInputOfSameShape : Overwrites::kNone);
}

Node GenerateRows(const Generation& generation, const FusionGroup& group) {
  const int64_t length = group.row_length;
  const int64_t rows = group.size / length;
  const int64_t width = PackWidthFor(generation.graph, group, length);
  // With few rows, many threads per row finish soonest. With many rows, fewer threads per row are
  // faster, because they synchronize less.
  const int64_t held =
      rows > int64_t{4} * generation.target.sm_count ? 32 : std::max<int64_t>(width, 4);
  const auto wanted = static_cast<int>(std::bit_ceil<uint64_t>(CeilDivide(length, held)));
  const int threads = length <= 8 ? 1 : std::clamp(wanted, 32, 512);
  const int rows_of_block = threads > 32 ? 1 : 128 / threads;

  KernelWriter kernel = generation.NewKernel(group.outputs);
  ElementEmitter emitter(kernel, group);
  const Index row = Index::Variable("row", rows);
  const RowShare share = emitter.ShareRow(row, "thread", threads, width);
  for (size_t i = 0; i < share.packs.size(); ++i) {
    emitter.StoreOutputs(row * length + share.packs[i], share.width,
                         absl::StrCat(i, " < ", share.packs_within));
  }
  if (const ValueId id = group.outputs[0]; kernel.value(id).shape.num_elements() == rows) {
    const std::string result = emitter.Element(id, row);
    emitter.code().Append(
        absl::StrCat("if (thread == 0) ", kernel.Output(id), "[row] = ", result, ";"));
  }
  const std::string body = absl::Substitute(R"(  const int row = blockIdx.x * $0 + threadIdx.x / $1;
  const int thread = threadIdx.x % $1;
  WaitForEarlierKernels();
  if (row >= $2) return;
$3)",
                                            rows_of_block, threads, SizeText(rows), emitter.Text());
  return kernel.Finish(group, body, {CeilDivide(rows, rows_of_block), threads * rows_of_block});
}

Node GenerateUpdates(const Generation& generation, const FusionGroup& group) {
  KernelWriter kernel = generation.NewKernel(group.outputs);
  ElementEmitter emitter(kernel, group);
  Statements& code = emitter.code();
  for (const Node* update : group.updates)
    kernel.AddLeadingInput(emitter.ViewSourceOf(update->inputs[0]));
  // See OpTraits::skips_after_fault. The first field of a fault record is nonzero after a fault.
  const std::string has_failed = code.Load(
      "arguments.slots[kFaultSlot] != 0 && *arguments.At<const int64_t>(kFaultSlot) != 0");
  const Index item = Index::Variable("item", group.size);
  for (const Node* update : group.updates) {
    const ValueId whole = update->outputs[0];
    Walk walk = BroadcastWalk(kernel.value(update->inputs[1]).shape, {&kernel.value(whole).shape});
    walk.Collapse();
    const std::string start = emitter.Element(update->inputs[2], 0);
    const std::string element = emitter.Element(update->inputs[1], item);
    code.Append(absl::Substitute("if (!$0 && $1 >= 0) $2[$1 + $3] = $4;", has_failed, start,
                                 kernel.Output(whole), code.Offset(walk, item).ToString(),
                                 element));
  }
  const auto [body, shape] = ForEachItem(group.size, emitter.Text(), generation.target);
  return kernel.Finish(group, body, shape, Overwrites::kCorrespondingInput);
}

}  // namespace tessera::internal
