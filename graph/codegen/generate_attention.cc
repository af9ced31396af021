// The attention kernels are in device/attention.cuh. This file generates the lambdas through which
// they reach their operands.
#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tessera/graph/codegen/element_emitter.h"
#include "tessera/graph/codegen/generators.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/attention/kernels.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

// The generated lambdas use the kernel's variables `entry` (the index in the batch) and `head`.
class AttentionWriter {
 public:
  AttentionWriter(const Generation& generation, const FusionGroup& group)
      : sm_count_(generation.target.sm_count),
        group_(group),
        node_(*group.attention),
        params_(*node_.params->As<AttentionParams>()),
        kernel_(generation.NewKernel(group.outputs)),
        queries_(ShapeOf(0)),
        values_(ShapeOf(2)),
        entry_(Index::Variable("entry", queries_[0])),
        head_(Index::Variable("head", queries_[1])),
        row_(Index::Variable("row", queries_[2])) {}

  Node Write() {
    const DType dtype = kernel_.value(node_.inputs[0]).dtype;
    const std::string rule =
        absl::StrFormat("{%s, %s, %a, %v, %v, %s, %v}", SizeText(queries_[2]), SizeText(values_[2]),
                        static_cast<float>(params_.scale), params_.causal, params_.queries_are_last,
                        SizeText(params_.query_offset), params_.hidden_rows_are_nan);
    const bool has_one_query =
        ChooseAttentionKernel(dtype, queries_, values_) == AttentionKind::kOneQuery;
    // A braced list is evaluated in order, so the operands get the same slots with every compiler.
    const std::string functions =
        absl::StrJoin({Length(), has_one_query ? QueryPack() : AddressOf(0), AddressOf(1),
                       AddressOf(2), Masked(), ResultAddress()},
                      ",\n");
    const std::string widths = absl::StrCat(TypeNameOf(dtype), ", ", queries_[3], ", ", values_[3]);
    const int64_t heads = queries_[0] * queries_[1];
    const std::string start =
        absl::Substitute(R"(  const int head = blockIdx.x % $0;
  const int entry = blockIdx.x / $0 % $1;
  const int part = blockIdx.x / $2;
)",
                         SizeText(queries_[1]), SizeText(queries_[0]), SizeText(heads));
    if (has_one_query) {
      const auto lanes = std::bit_ceil<uint64_t>(std::max(queries_[3], values_[3]) / 8);
      const int threads = values_[2] <= 128 ? 256 : 512;
      const size_t unroll = (values_[2] <= 128 ? 8 : 16) / SizeOf(dtype);
      const std::string call =
          absl::Substitute("  AttendOneQuery<$0, $1, $2, $3>($4, part,\n$5);\n", widths, lanes,
                           threads, unroll, rule, functions);
      return kernel_.Finish(group_, start + call, {heads * queries_[2], threads});
    }
    // Under a causal mask the last queries take longest, so they start first.
    const int64_t tiles = CeilDivide(queries_[2], 64);
    const int64_t team_bytes = (3 * (queries_[3] + 8) + 2 * (values_[3] + 8)) * 64 * 2;
    const bool has_room = heads * tiles <= int64_t{2} * sm_count_ && team_bytes <= 48 << 10;
    const int teams = has_room && values_[2] > 64 ? 2 : 1;
    const std::string call =
        absl::Substitute("  QueryTile<$0, $1>($2, ($3 - part) * 64).Run(\n$4);\n", widths, teams,
                         rule, SizeText(tiles - 1), functions);
    const int blocks_on_sm = (values_[3] <= 32 ? 4 : 2) / teams;
    return kernel_.Finish(group_, start + call,
                          {heads * tiles, 128 * teams, team_bytes * teams, blocks_on_sm});
  }

 private:
  Shape ShapeOf(int input) const { return kernel_.value(node_.inputs[input]).shape; }

  static std::string Function(std::string_view parameters, const ElementEmitter& emitter,
                              std::string_view result) {
    return absl::StrCat("[&](", parameters, ") {\n", emitter.Text(), "  return ", result, ";\n}");
  }

  // Consecutive query heads may share a key head (grouped-query attention).
  Index PositionIn(int input, const Index& row, Statements& code) const {
    const Shape shape = ShapeOf(input);
    const Index head = code.Divide(head_, queries_[1] / shape[1]).first;
    return ((entry_ * shape[1] + head) * shape[2] + row) * shape[3] +
           Index::Variable("pack", shape[3] / 8) * 8;
  }

  std::string AddressOf(int input) {
    ElementEmitter emitter(kernel_, group_);
    const Index at = PositionIn(input, Index::Variable("row", ShapeOf(input)[2]), emitter.code());
    const std::string address = emitter.Address(node_.inputs[input], at);
    return Function("int row, int pack", emitter, address);
  }

  std::string QueryPack() {
    ElementEmitter emitter(kernel_, group_);
    const Index at = PositionIn(0, Index::Variable("part", queries_[2]), emitter.code());
    const std::string pack = emitter.Elements(node_.inputs[0], at, 8);
    return Function("int pack", emitter, pack);
  }

  // An earlier op has reported any length that was out of range, and replaced it by -1.
  std::string Length() {
    ElementEmitter emitter(kernel_, group_);
    std::string length = SizeText(values_[2]);
    if (params_.has_lengths) {
      const ValueId lengths = node_.inputs.back();
      const bool is_shared = kernel_.value(lengths).shape.num_elements() == 1;
      length = absl::StrCat("Clamp(", emitter.Element(lengths, is_shared ? 0 : entry_), ", 0, ",
                            length, ")");
    }
    return Function("", emitter, length);
  }

  std::string Masked() {
    ElementEmitter emitter(kernel_, group_);
    std::string score = "score";
    if (params_.has_mask) {
      const Value& mask = kernel_.value(node_.inputs[3]);
      const Index along[] = {entry_, head_, row_, Index::Variable("key", values_[2])};
      Index at;
      for (int axis = 0; axis < 4; ++axis) {
        if (mask.shape[axis] > 1) at = at * mask.shape[axis] + along[axis];
      }
      const std::string element = emitter.Element(node_.inputs[3], at);
      score = mask.dtype == DType::kBool ? element + " ? score : MinusInfinity()"
                                         : "score + " + element;
    }
    return Function("int row, int key, float score", emitter, score);
  }

  // The group may have a Transpose after the attention, which keeps the last axis.
  std::string ResultAddress() {
    const ValueId output = group_.outputs[0];
    const Node& last = *group_.computed.at(output);
    const Ints order = &last == &node_ ? Ints{0, 1, 2, 3} : AttrOf<Ints>(last, "perm");
    const Index along[] = {entry_, head_, row_, Index::Variable("pack", values_[3] / 8) * 8};
    Index at;
    for (int axis = 0; axis < 4; ++axis) {
      at = at * kernel_.value(output).shape[axis] + along[AxisFromStart(order[axis], 4)];
    }
    return Function("int row, int pack", {kernel_, group_},
                    absl::StrCat(kernel_.Output(output), " + (", at.ToString(), ")"));
  }

  const int sm_count_;
  const FusionGroup& group_;
  const Node& node_;
  const AttentionParams& params_;
  KernelWriter kernel_;
  const Shape queries_;
  const Shape values_;
  const Index entry_;
  const Index head_;
  const Index row_;  // Of the queries.
};

}  // namespace

Node GenerateAttention(const Generation& generation, const FusionGroup& group) {
  return AttentionWriter(generation, group).Write();
}

}  // namespace tessera::internal
