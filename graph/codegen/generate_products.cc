// Generators for matrix products and convolutions. The main loops are in device/; this file chooses
// their launch shapes and writes their prologues and epilogues.
#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "tessera/graph/codegen/element_emitter.h"
#include "tessera/graph/codegen/generators.h"

namespace tessera::internal {
namespace {

std::string_view BoolText(bool value) { return value ? "true" : "false"; }

// Returns the source of a lambda of `row` and `column` that loads the epilogue's operands, and
// returns a second lambda that takes `width` sums. `column` counts packs of `width`.
std::string EpilogueOf(KernelWriter& kernel, const FusionGroup& group, const ProductForm& form,
                       int64_t width, std::string_view more_parameters = "") {
  ElementEmitter emitter(kernel, group);
  const Index first = Index::Variable("row", form.rows) * form.columns +
                      Index::Variable("column", form.columns / width) * width;
  emitter.Provide(group.product->outputs[0], first, width, "sums.at");
  emitter.StoreOutputs(first, width);
  return absl::Substitute(
      "[&]($0int row, int column) {\n$1  return [=, &arguments](const Pack<$2, $3> sums) {\n$4  "
      "};\n}",
      more_parameters, emitter.code().loads(), TypeNameOf(form.dtype), width,
      emitter.code().arithmetic());
}

ValueId OperandOf(KernelWriter& kernel, const FusionGroup& group, int index) {
  return ElementEmitter(kernel, group).ViewSourceOf(group.product->inputs[index]);
}

// Returns the source of a lambda with which the block writes one row of the first operand to shared
// memory.
std::string PrologueOf(KernelWriter& kernel, const FusionGroup& group, const ProductForm& form,
                       int threads) {
  const ValueId operand = OperandOf(kernel, group, 0);
  FusionGroup only_loads;
  only_loads.row_length = form.depth;
  ElementEmitter emitter(kernel, group.prologue != nullptr ? *group.prologue : only_loads);
  const Index row = Index::Variable("row", form.rows);
  const RowShare share =
      emitter.ShareRow(row, "thread", threads, static_cast<int64_t>(16 / SizeOf(form.dtype)));
  for (size_t i = 0; i < share.packs.size(); ++i) {
    const std::string pack =
        emitter.Elements(operand, row * form.depth + share.packs[i], share.width);
    emitter.code().Append(absl::Substitute("if ($0 < $1) Store(to + ($2), $3);", i,
                                           share.packs_within, share.packs[i].ToString(), pack));
  }
  return absl::Substitute("[&](int row, $0* to) {\n  const int thread = threadIdx.x;\n$1}",
                          TypeNameOf(form.dtype), emitter.Text());
}

Node GenerateFewRows(const Generation& generation, const FusionGroup& group,
                     const ProductForm& form) {
  constexpr int kThreads = 256;
  constexpr int kWarps = kThreads / 32;
  constexpr int64_t kMaxHeld = 12;  // Packs of 16 bytes in a thread's registers.
  const auto element = static_cast<int64_t>(SizeOf(form.dtype));
  const int64_t packs_of_lane = CeilDivide(form.depth * element / 16, 32);
  const int64_t chunk = packs_of_lane <= kMaxHeld ? packs_of_lane : 8;
  // Give each warp the fewest columns with which one block per SM covers all the weights.
  const int64_t sm_count = generation.target.sm_count;
  const int64_t columns = std::clamp<int64_t>(CeilDivide(form.columns, sm_count * kWarps), 1,
                                              std::min<int64_t>(kMaxHeld / chunk, 4));
  // Saturating the memory bandwidth takes three blocks on each SM. The grid is then shrunk so that
  // all blocks loop about equally often.
  const int blocks_on_sm = form.rows > 1 ? 2 : 3;
  const int64_t needed = CeilDivide(form.columns, columns * kWarps);
  const int64_t blocks = CeilDivide(needed, CeilDivide(needed, blocks_on_sm * sm_count));

  KernelWriter kernel = generation.NewKernel(group.outputs);
  const ValueId weights = OperandOf(kernel, group, 1);
  const std::string address = kernel.Input(weights);
  const std::string prologue = PrologueOf(kernel, group, form, kThreads);
  const std::string body = absl::Substitute(
      "  MultiplyFewRows<$0, $1, $2, $3, $4, $5>($6, $7,\n$8,\n$9);\n", TypeNameOf(form.dtype),
      form.rows, form.depth, columns, chunk, BoolText(kernel.IsReadOnlyValue(weights)), address,
      SizeText(form.columns), prologue, EpilogueOf(kernel, group, form, 1));
  return kernel.Finish(group, body,
                       {blocks, kThreads, form.rows * form.depth * element, blocks_on_sm});
}

Node GenerateSmallProduct(const Generation& generation, const FusionGroup& group,
                          const ProductForm& form) {
  constexpr int kThreads = 256;
  // Round the depth up so that similar depths share a kernel: a gradient's depth varies with the
  // batch size.
  const int64_t step = form.depth <= 16 ? 4 : 16;
  const int64_t most_depth = CeilDivide(form.depth, step) * step;
  const int64_t padded_depth = most_depth + 4;
  // Enlarge the tiles while there are more tiles than SMs, and two blocks' operands fit in one SM.
  int64_t sides[] = {16, 16};
  const auto tiles = [&] {
    return CeilDivide(form.rows, sides[0]) * CeilDivide(form.columns, sides[1]);
  };
  for (const int i : {0, 1}) {
    const bool fits = (sides[0] + sides[1] + 16) * padded_depth * 4 <= 96 << 10;
    if (tiles() > generation.target.sm_count && fits && (i == 0 ? form.rows : form.columns) > 16)
      sides[i] = 32;
  }
  KernelWriter kernel = generation.NewKernel(group.outputs);
  const auto panel = [&](int index, int64_t lines, bool depth_last) {
    const bool has_packs = (depth_last ? form.depth : lines) % 4 == 0;
    return absl::Substitute("Panel<$0, $1, $2, $3>{$4, $5, $6}", sides[index], most_depth,
                            BoolText(depth_last), has_packs ? 4 : 1,
                            kernel.Input(OperandOf(kernel, group, index)), SizeText(lines),
                            SizeText(form.depth));
  };
  const std::string a = panel(0, form.rows, !form.transpose_a);
  const std::string b = panel(1, form.columns, form.transpose_b);
  const std::string body = absl::Substitute("  MultiplySmall<$0>($1, $2,\n$3);\n", kThreads, a, b,
                                            EpilogueOf(kernel, group, form, 1));
  const int64_t floats =
      std::max<int64_t>((sides[0] + sides[1]) * padded_depth, int64_t{kThreads} * 16);
  return kernel.Finish(group, body, {tiles(), kThreads, floats * 4});
}

struct Tiling {
  int rows = 0;
  int columns = 0;
  int64_t parts = 1;  // Split-K: the number of blocks that share a tile's depth.
  int64_t steps_of_block = 0;
  int64_t blocks = 0;
};

// Estimates the time in cycles, from measurements on an H200. The blocks of one SM share its
// bandwidth to the L2 cache.
double CostOf(const Tiling& tiling, int sm_count) {
  const auto area = static_cast<double>(tiling.rows * tiling.columns);
  const auto lines = static_cast<double>(tiling.rows + tiling.columns);
  const double step = std::max({lines * 128 / 40, area * 64 / 1800});
  const double block = static_cast<double>(tiling.steps_of_block) * step + area / 8 + 200;
  const double second_kernel = tiling.parts > 1 ? 3000 + area / 4 : 0;
  return static_cast<double>(CeilDivide(tiling.blocks, sm_count)) * block + second_kernel;
}

Tiling ChooseTiling(const ProductForm& form, int sm_count) {
  const int64_t steps = form.depth / form.channels() * CeilDivide(form.channels(), 64);
  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  for (const int64_t most_parts : {1, 2, 3, 4, 6, 8, 12}) {
    const int64_t steps_of_block = CeilDivide(steps, most_parts);
    const int64_t parts = CeilDivide(steps, steps_of_block);
    for (const int rows : {64, 128}) {
      for (const int columns : {16, 32, 64, 96, 128}) {
        const int64_t tiles = CeilDivide(form.rows, rows) * CeilDivide(form.columns, columns);
        const Tiling tiling = {rows, columns, parts, steps_of_block, tiles * parts};
        const double cost = CostOf(tiling, sm_count);
        if (cost >= least || (parts > 1 && tiling.blocks > 2 * int64_t{sm_count})) continue;
        least = cost;
        best = tiling;
      }
    }
  }
  return best;
}

std::string ProblemText(const ProductForm& form, const Tiling& tiling) {
  std::string text = absl::StrCat(SizeText(form.rows), ", ", SizeText(form.columns), ", ",
                                  SizeText(form.channels()), ", ", SizeText(tiling.steps_of_block));
  if (!form.window) return text;
  text += ", true";
  for (const WindowAxis& axis : {form.window->axes[1], form.window->axes[2]}) {
    absl::StrAppendFormat(&text, ", {%s, %d, %d, %d, %d}", SizeText(axis.output), axis.taps,
                          axis.stride, axis.dilation, axis.before);
  }
  return text;
}

// The second kernel of a split-K product, which adds the partial sums and runs the epilogue.
Node GenerateSumOfParts(const Generation& generation, const FusionGroup& group, ValueId partial,
                        int64_t parts) {
  constexpr int64_t kWidth = 4;
  KernelWriter kernel = generation.NewKernel(group.outputs);
  ElementEmitter emitter(kernel, group);
  const ValueId product = group.product->outputs[0];
  const Index first = Index::Variable("item", group.size / kWidth) * kWidth;
  for (int64_t lane = 0; lane < kWidth; ++lane) {
    std::string sum = emitter.Element(partial, first + lane);
    for (int64_t part = 1; part < parts; ++part) {
      absl::StrAppend(&sum, " + ", emitter.Element(partial, first + (part * group.size + lane)));
    }
    const std::string pack = emitter.code().Compute(
        absl::Substitute("Pack<$0, 1>{$0($1)}", kernel.TypeOf(product), sum));
    emitter.Provide(product, first + lane, 1, pack + ".at");
  }
  emitter.StoreOutputs(first, kWidth);
  const auto [body, shape] = ForEachItem(group.size / kWidth, emitter.Text(), generation.target);
  return kernel.Finish(group, body, shape);
}

std::vector<Node> GenerateTiles(const Generation& generation, const FusionGroup& group,
                                const ProductForm& form) {
  const Tiling tiling = ChooseTiling(form, generation.target.sm_count);
  const bool is_split = tiling.parts > 1;
  const int64_t stage_bytes = int64_t{tiling.rows + tiling.columns} * 128;
  // Using half of an SM's shared memory leaves room for a second block, or for the next kernel. But
  // a long-running block that has its SM to itself needs five stages to hide the latency of its
  // copies.
  const bool is_alone = tiling.blocks <= generation.target.sm_count && tiling.steps_of_block > 8;
  const int64_t room = std::max<int64_t>(112 << 10, is_alone ? 5 * stage_bytes : 0);
  const int64_t stages = std::min({room / stage_bytes, tiling.steps_of_block, int64_t{12}});
  const int64_t sum_bytes = int64_t{tiling.rows} * (tiling.columns + 8) * (is_split ? 4 : 2);
  const int64_t barrier_bytes = stages * 16;

  ValueIds outputs = group.outputs;
  if (is_split) {
    const DeviceRef device = generation.graph.values[outputs[0]].device;
    outputs = {generation.graph.AddValue({DType::kFloat32, {tiling.parts, group.size}, device})};
  }
  KernelWriter kernel = generation.NewKernel(outputs);
  const ValueId weights = OperandOf(kernel, group, 1);
  kernel.AddLeadingInput(OperandOf(kernel, group, 0));
  kernel.AddLeadingInput(weights);
  const std::string epilogue = is_split
                                   ? absl::Substitute(R"([&](int part, int row, int column) {
  float* const to = $0 + (part * $1 + row * $2 + column * 8);
  return [=](const Pack<float, 8> sums) { Store(to, sums); };
})",
                                                      kernel.Output(outputs[0]),
                                                      SizeText(group.size), SizeText(form.columns))
                                   : EpilogueOf(kernel, group, form, 8, "int, ");
  const std::string body = absl::Substitute(
      "  Tile<$0, $1, $2, $3, $4>({$5}).Run<$6>(maps,\n$7);\n", TypeNameOf(form.dtype), tiling.rows,
      tiling.columns, stages, is_split ? "float" : TypeNameOf(form.dtype),
      ProblemText(form, tiling), BoolText(kernel.IsReadOnlyValue(weights)), epilogue);
  const LaunchShape shape = {
      .blocks = tiling.blocks,
      .threads = 2 * tiling.rows + 32,
      .shared_bytes = std::max(stages * stage_bytes, sum_bytes) + barrier_bytes,
      .blocks_on_sm = 2,
      .tile = TileOperands{form, tiling.rows, tiling.columns}};
  std::vector<Node> nodes = {kernel.Finish(group, body, shape)};
  if (is_split) nodes.push_back(GenerateSumOfParts(generation, group, outputs[0], tiling.parts));
  return nodes;
}

}  // namespace

std::vector<Node> GenerateProduct(const Generation& generation, const FusionGroup& group) {
  const ProductForm form =
      ProductFormOf(generation.graph, *group.product, generation.target).value();
  if (form.kind == ProductForm::Kind::kFewRows) return {GenerateFewRows(generation, group, form)};
  if (form.kind == ProductForm::Kind::kSmall)
    return {GenerateSmallProduct(generation, group, form)};
  return GenerateTiles(generation, group, form);
}

}  // namespace tessera::internal
