// The search visits the graph backwards, so when it reaches a value it already knows every group
// that reads the value, and how. The value then joins one of those groups, or becomes the output of
// a new one.
#include "tessera/graph/codegen/fusion_groups.h"

#include <algorithm>
#include <ranges>

#include "tessera/graph/passes/rewriter.h"
#include "tessera/ops/pooling/kernels.h"

namespace tessera::internal {
namespace {

// These limits bound a kernel's registers, its arguments and its compile time.
constexpr int64_t kMaxEvaluations = 400;
constexpr int kMaxReads = 200;
constexpr int64_t kLongestRow = 16384;
constexpr size_t kMaxJoinedParts = 4;
// A kernel with up to this many elements takes as long as its launch, whatever it computes.
constexpr int64_t kTinyKernel = 1 << 16;
// Above this many elements, a row op is fused only if its rows are contiguous, so that its loads
// coalesce.
constexpr int64_t kMaxScattered = 1 << 20;

// How a node can take part in a generated kernel. A kSingleOp node keeps its eager kernel.
enum class Role {
  kSingleOp,
  kView,
  kMovement,
  kElementwise,
  kWindow,
  kRow,
  kProduct,
  kAttention,
  kUpdate
};

// The pattern in which a group reads a value.
struct Access {
  enum class Kind {
    kInOrder,   // At the group's own position.
    kByRow,     // At the group's position divided by `row_length`.
    kAnywhere,  // At `copies` other positions, for each of its own.
    kPacks,     // By address, eight adjacent elements at a time.
    kWhole,     // As a whole array, which must be in memory.
  };

  Access Scattered(int64_t times = 1) const { return {Kind::kAnywhere, 0, copies * times}; }

  Kind kind = Kind::kWhole;
  int64_t row_length = 0;
  int64_t copies = 1;
};

struct Candidate {
  FusionGroup group;
  size_t position = 0;  // The index of the node that the group replaces in the schedule.
  int64_t evaluations = 0;
  int reads = 0;
  bool is_absorbed = false;
};

struct Reader {
  Candidate* candidate;  // Null for an unfused node, and for the graph's results.
  size_t position;
  Access access{};
};

class GroupFinder {
 public:
  GroupFinder(const Graph& graph, CardTarget target)
      : graph_(graph),
        target_(target),
        readers_(graph.values.size()),
        follows_product_(graph.values.size()),
        is_unfused_(graph.nodes.size()) {}

  std::vector<FusionStep> Run() {
    const std::vector<ValueId> owners = graph_.StorageOwners();
    for (const Node& node : graph_.nodes) {
      roles_.push_back(CanAddress(node, owners) ? RoleOf(node) : Role::kSingleOp);
      follows_product_[node.outputs[0]] = FollowsProduct(node, roles_.back());
    }
    for (const ValueId id : graph_.LiveOutValues()) {
      readers_[id].push_back({nullptr, graph_.nodes.size()});
    }
    for (now_ = graph_.nodes.size(); now_-- > 0;) Visit(graph_.nodes[now_]);
    for (const auto& candidate : candidates_) FuseAsPrologue(*candidate);
    return Schedule();
  }

 private:
  using enum Access::Kind;

  int64_t SizeOf(ValueId id) const { return graph_.values[id].shape.num_elements(); }

  // Generated code indexes with `int`, and assumes that its operands are aligned to 16 bytes.
  bool CanAddress(const Node& node, const std::vector<ValueId>& owners) const {
    const auto suits = [&](ValueId id) {
      const Value& owner = graph_.values[owners[id]];
      const bool is_aligned = !owner.is_constant() || owner.view().is_host_scalar ||
                              reinterpret_cast<uintptr_t>(ViewOf(owner.constant).data) % 16 == 0;
      return is_aligned && SizeOf(id) > 0 && SizeOf(id) <= 1 << 30;
    };
    return std::ranges::all_of(node.inputs, suits) && std::ranges::all_of(node.outputs, suits);
  }

  // The eager op has a tiled kernel for large transposes, so those are not fused.
  bool IsLargeTransposition(const Movement& movement) const {
    const Walk& walk = movement.walk;
    return walk.Count() > kTinyKernel && walk.inner() >= 8 && walk.inner_stride(0) > 8;
  }

  bool IsSmallMaxPool(const Node& node) const {
    if (!node.Is("MaxPool") || !kFloatingTypes.contains(graph_.values[node.inputs[0]].dtype)) {
      return false;
    }
    // If every window overlaps the image, a tap in the padding can be clamped to the nearest
    // element, which is in the window anyway.
    const auto touches_image = [](const WindowAxis& axis) {
      return axis.dilation == 1 && axis.before < axis.taps &&
             axis.At(axis.output - 1, 0) < axis.input;
    };
    const Window& window = node.params->As<PoolParams>()->window;
    return window.taps() <= 16 && std::ranges::all_of(window.axes, touches_image);
  }

  Role RoleOf(const Node& node) const {
    if (node.is_view()) return Role::kView;
    if (graph_.MayFail(node)) return Role::kSingleOp;
    if (!ArithmeticOf(graph_, node).empty()) return Role::kElementwise;
    if (const auto movement = MovementOf(graph_, node, node.outputs[0])) {
      return IsLargeTransposition(*movement) ? Role::kSingleOp : Role::kMovement;
    }
    if (const auto form = RowFormOf(graph_, node)) {
      if (form->is_window()) return Role::kWindow;
      const bool is_near = form->is_contiguous || form->rows * form->length <= kMaxScattered;
      return is_near && form->length > 1 && form->length <= kLongestRow ? Role::kRow
                                                                        : Role::kSingleOp;
    }
    if (const auto form = ProductFormOf(graph_, node, target_)) {
      return form->kind == ProductForm::Kind::kLibrary ? Role::kSingleOp : Role::kProduct;
    }
    if (node.Is("Attention")) {
      return KindOfAttention(node) == AttentionKind::kSingleOp ? Role::kSingleOp : Role::kAttention;
    }
    if (node.Is("UpdateSlice")) return Role::kUpdate;
    const bool joins = node.Is("ConcatV2") || node.Is("Pack");
    const bool is_window = IsSmallMaxPool(node) || (joins && node.inputs.size() <= kMaxJoinedParts);
    return is_window ? Role::kWindow : Role::kSingleOp;
  }

  AttentionKind KindOfAttention(const Node& node) const {
    const Value& queries = graph_.values[node.inputs[0]];
    return ChooseAttentionKernel(queries.dtype, queries.shape, graph_.values[node.inputs[2]].shape);
  }

  // Whether the node could be in the epilogue of a product.
  bool FollowsProduct(const Node& node, Role role) const {
    if (role != Role::kView && role != Role::kElementwise) return role == Role::kProduct;
    return std::ranges::any_of(node.inputs, [&](ValueId id) {
      return follows_product_[id] && SizeOf(id) == SizeOf(node.outputs[0]);
    });
  }

  void Read(Candidate& candidate, ValueId id, Access access) {
    FusionGroup& group = candidate.group;
    if (access.kind != kInOrder && SizeOf(id) == group.size) group.reads_in_order = false;
    const auto known = std::ranges::find(readers_[id], &candidate, &Reader::candidate);
    if (known == readers_[id].end()) {
      ++candidate.reads;
      readers_[id].push_back({&candidate, candidate.position, access});
      return;
    }
    Access& both = known->access;
    const bool repeats = access.kind == both.kind && access.kind != kAnywhere &&
                         access.row_length == both.row_length;
    if (!repeats)
      both = {std::max({both.kind, access.kind, kAnywhere}), 0, both.copies + access.copies};
  }

  void Keep(const Node& node) {
    is_unfused_[now_] = true;
    for (const ValueId id : node.inputs) readers_[id].push_back({nullptr, now_});
  }

  Reader NewGroup(ValueId output, int64_t size) {
    Candidate& candidate = *candidates_.emplace_back(std::make_unique<Candidate>());
    candidate.group.outputs = {output};
    candidate.group.size = size;
    candidate.position = now_;
    return {&candidate, now_, {kInOrder}};
  }

  static bool HasRoom(const Reader& reader, int64_t evaluations = 1) {
    const Candidate* candidate = reader.candidate;
    return candidate != nullptr && candidate->reads < kMaxReads &&
           candidate->evaluations + reader.access.copies * evaluations <= kMaxEvaluations;
  }

  // Whether the group has no op yet that dictates the form of its kernel.
  static bool IsPlain(const FusionGroup& group) {
    return group.product == nullptr && group.attention == nullptr && group.updates.empty() &&
           group.row_length == 0;
  }

  const Reader* OnlyReaderOf(ValueId id) const {
    return readers_[id].size() == 1 && HasRoom(readers_[id][0]) ? readers_[id].data() : nullptr;
  }

  static void Join(const Reader& reader, ValueId id, const Node& node, int64_t evaluations = 1) {
    reader.candidate->group.computed[id] = &node;
    reader.candidate->evaluations += reader.access.copies * evaluations;
  }

  void Visit(const Node& node) {
    switch (roles_[now_]) {
      case Role::kSingleOp:
        return Keep(node);
      case Role::kView:
        return VisitView(node);
      case Role::kMovement:
        for (const ValueId id : node.outputs) VisitMovement(node, id);
        return;
      case Role::kElementwise:
        return VisitElementwise(node);
      case Role::kWindow:
        return VisitWindow(node);
      case Role::kRow:
        return VisitRowOp(node, RowFormOf(graph_, node).value());
      case Role::kProduct:
        return VisitProduct(node);
      case Role::kAttention:
        return VisitAttention(node);
      case Role::kUpdate:
        return VisitUpdate(node);
    }
  }

  void VisitView(const Node& node) {
    for (const Reader& reader : readers_[node.outputs[0]]) {
      if (reader.candidate != nullptr) {
        Join(reader, node.outputs[0], node, 0);
        Read(*reader.candidate, node.inputs[0], reader.access);
      } else if (!is_unfused_[now_]) {
        Keep(node);
      }
    }
  }

  // A movement is only index arithmetic, so it is duplicated into each reader that can fuse it.
  void VisitMovement(const Node& node, ValueId id) {
    const bool keeps_packs = MovementOf(graph_, node, id).value().KeepsPacks();
    const auto can_fuse = [&](const Reader& reader) {
      const Access::Kind kind = reader.access.kind;
      return HasRoom(reader) && kind != kWhole && (kind != kPacks || keeps_packs);
    };
    std::vector<Reader> takers;
    std::ranges::copy_if(readers_[id], std::back_inserter(takers), can_fuse);
    if (takers.size() < readers_[id].size()) takers.push_back(NewGroup(id, SizeOf(id)));
    for (const Reader& taker : takers) {
      Join(taker, id, node);
      const bool needs_packs = taker.access.kind == kPacks;
      Read(*taker.candidate, node.inputs[0], needs_packs ? taker.access : taker.access.Scattered());
    }
  }

  // Whether the reader can compute the value without doing much of the work several times.
  bool IsCheapFor(const Reader& reader, ValueId id) const {
    const Access& access = reader.access;
    if (access.kind != kAnywhere) return access.kind == kInOrder || access.kind == kByRow;
    const int64_t evaluated = reader.candidate->group.size * access.copies;
    return access.copies <= 8 && (evaluated <= kTinyKernel || evaluated <= SizeOf(id));
  }

  // For a value with several readers: returns the reader that runs first, if it can compute the
  // value and also store it for the others.
  const Reader* FirstReaderThatCanWrite(ValueId id) const {
    const std::vector<Reader>& readers = readers_[id];
    const auto first = std::ranges::min_element(readers, {}, &Reader::position);
    if (first == readers.end() || !HasRoom(*first) || first->access.kind != kInOrder ||
        std::ranges::count(readers, first->position, &Reader::position) > 1) {
      return nullptr;
    }
    const FusionGroup& group = first->candidate->group;
    return group.updates.empty() && group.size == SizeOf(id) ? &*first : nullptr;
  }

  Reader GroupForElementwise(ValueId id) {
    if (const Reader* only = OnlyReaderOf(id)) {
      const bool joins =
          follows_product_[id] ? only->access.kind == kInOrder : IsCheapFor(*only, id);
      if (joins) return *only;
    } else if (const Reader* first = FirstReaderThatCanWrite(id)) {
      // A value that follows a product joins only a plain group, since a group with row ops could
      // not take the product as well.
      if (!follows_product_[id] || IsPlain(first->candidate->group)) {
        first->candidate->group.outputs.push_back(id);
        return *first;
      }
    }
    return NewGroup(id, SizeOf(id));
  }

  void VisitElementwise(const Node& node) {
    const ValueId id = node.outputs[0];
    const Reader reader = GroupForElementwise(id);
    Join(reader, id, node);
    for (const ValueId input : node.inputs) {
      Access access = reader.access;
      if (SizeOf(input) != SizeOf(id)) {
        const Walk walk = Broadcasting(graph_.values[input].shape, graph_.values[id].shape).walk;
        const bool by_row = access.kind == kInOrder && walk.rank <= 2 && walk.inner_stride(0) == 0;
        access = by_row ? Access{kByRow, walk.inner()} : access.Scattered();
      }
      Read(*reader.candidate, input, access);
    }
  }

  // For an op that computes each element from a few elements of its inputs.
  void VisitWindow(const Node& node) {
    const ValueId id = node.outputs[0];
    int64_t taps = 1;
    if (const auto form = RowFormOf(graph_, node)) taps = form->length;
    if (node.Is("MaxPool")) taps = node.params->As<PoolParams>()->window.taps();
    const Reader* only = OnlyReaderOf(id);
    const bool joins = only != nullptr && HasRoom(*only, taps) && IsCheapFor(*only, id) &&
                       (taps == 1 || (IsPlain(only->candidate->group) && only->access.copies == 1 &&
                                      only->candidate->evaluations < kLongestWindow &&
                                      only->access.kind == kInOrder));
    const Reader reader = joins ? *only : NewGroup(id, SizeOf(id));
    Join(reader, id, node, taps);
    // A window uses up the kernel's registers. This penalty keeps products and row ops out.
    if (taps > 1) reader.candidate->evaluations += kLongestWindow;
    for (const ValueId input : node.inputs) {
      Read(*reader.candidate, input, reader.access.Scattered(taps));
    }
  }

  // In a row kernel, each thread holds up to 32 elements of each value, so only a group with few
  // evaluations can take a row op.
  bool CanTakeRowOp(const Reader& reader, const RowForm& form) const {
    const FusionGroup& group = reader.candidate->group;
    const bool has_same_rows = (IsPlain(group) || group.row_length == form.length) &&
                               group.size == form.rows * form.length &&
                               reader.candidate->evaluations < kLongestWindow;
    const Access& access = reader.access;
    return has_same_rows && form.is_contiguous &&
           (form.reduces ? access.kind == kByRow && access.row_length == form.length
                         : access.kind == kInOrder);
  }

  void VisitRowOp(const Node& node, const RowForm& form) {
    const ValueId id = node.outputs[0];
    const Reader* only = OnlyReaderOf(id);
    const bool joins = only != nullptr && CanTakeRowOp(*only, form);
    const Reader reader = joins ? *only : NewGroup(id, form.rows * form.length);
    Join(reader, id, node);
    reader.candidate->group.row_length = form.length;
    const Access in_order = {kInOrder};
    Read(*reader.candidate, node.inputs[0], form.is_contiguous ? in_order : in_order.Scattered());
    for (const ValueId input : node.inputs | std::views::drop(1)) {
      Read(*reader.candidate, input, in_order.Scattered());
    }
  }

  void VisitProduct(const Node& node) {
    const ValueId id = node.outputs[0];
    const Reader* only = OnlyReaderOf(id);
    const bool joins = only != nullptr && only->access.kind == kInOrder &&
                       IsPlain(only->candidate->group) &&
                       only->candidate->evaluations < kLongestWindow;
    const Reader reader = joins ? *only : NewGroup(id, SizeOf(id));
    Join(reader, id, node);
    reader.candidate->group.product = &node;
    for (const ValueId input : node.inputs) Read(*reader.candidate, input, {kWhole});
  }

  // Whether the group consists of one Transpose of the value that keeps the last axis, such as the
  // one that puts an attention's heads side by side.
  bool OnlyMovesHeads(const Reader& reader, ValueId id) const {
    const FusionGroup& group = reader.candidate->group;
    if (!IsPlain(group) || group.computed.size() != 1) return false;
    const Node& node = *group.computed.begin()->second;
    if (!node.Is("Transpose") || node.inputs[0] != id) return false;
    return AxisFromStart(AttrOf<Ints>(node, "perm").back(), 4) == 3;
  }

  void VisitAttention(const Node& node) {
    const ValueId id = node.outputs[0];
    const Reader* only = OnlyReaderOf(id);
    const Reader reader =
        only != nullptr && OnlyMovesHeads(*only, id) ? *only : NewGroup(id, SizeOf(id));
    Join(reader, id, node);
    Candidate& candidate = *reader.candidate;
    candidate.group.attention = &node;
    const bool computes_queries = KindOfAttention(node) == AttentionKind::kOneQuery;
    Read(candidate, node.inputs[0], {computes_queries ? kAnywhere : kPacks});
    Read(candidate, node.inputs[1], {kPacks});
    Read(candidate, node.inputs[2], {kPacks});
    // A thread reads many elements of the mask, so that is not worth computing here.
    for (const ValueId input : node.inputs | std::views::drop(3))
      Read(candidate, input, {kAnywhere, 0, 32});
  }

  void VisitUpdate(const Node& node) {
    const Reader reader = NewGroup(node.outputs[0], SizeOf(node.inputs[1]));
    reader.candidate->group.updates = {&node};
    Read(*reader.candidate, node.inputs[0], {kWhole});
    Read(*reader.candidate, node.inputs[1], reader.access);
    Read(*reader.candidate, node.inputs[2], {kWhole});
  }

  // Whether the reader is a few-rows product that uses the output of `rows` as its first operand,
  // and for nothing else.
  bool CanUseAsPrologue(const Reader& reader, const FusionGroup& rows) const {
    if (reader.candidate == nullptr || reader.candidate->group.product == nullptr) return false;
    const FusionGroup& group = reader.candidate->group;
    const auto is_the_value = [&](ValueId id) {
      for (auto made = group.computed.find(id);
           made != group.computed.end() && made->second->is_view();
           made = group.computed.find(id)) {
        id = made->second->inputs[0];
      }
      return id == rows.outputs[0];
    };
    const ProductForm form = ProductFormOf(graph_, *group.product, target_).value();
    return form.kind == ProductForm::Kind::kFewRows && form.depth == rows.row_length &&
           reader.access.copies == 1 && is_the_value(group.product->inputs[0]) &&
           !is_the_value(group.product->inputs[1]) && reader.candidate->reads < kMaxReads / 2;
  }

  // Makes a group of row ops the prologue of the few-rows products that read it. Each block then
  // repeats the work, but normalizing a few rows takes less time than another launch.
  void FuseAsPrologue(Candidate& candidate) {
    const FusionGroup& rows = candidate.group;
    if (rows.row_length == 0 || rows.outputs.size() > 1 || SizeOf(rows.outputs[0]) != rows.size ||
        rows.row_length > 8192) {
      return;
    }
    const std::vector<Reader>& readers = readers_[rows.outputs[0]];
    const auto can_use_prologue = [&](const Reader& reader) {
      return CanUseAsPrologue(reader, rows);
    };
    if (!std::ranges::all_of(readers, can_use_prologue)) return;
    const auto prologue = std::make_shared<const FusionGroup>(rows);
    for (const Reader& reader : readers) reader.candidate->group.prologue = prologue;
    candidate.is_absorbed = true;
  }

  // Merges two adjacent updates of equal size, so that one kernel writes a cache's keys and values.
  bool TryToMergeUpdates(FusionGroup& earlier, const Candidate& later) const {
    const auto is_later = [&](const Reader& reader) { return reader.candidate == &later; };
    if (earlier.updates.size() != 1 || later.group.updates.empty() ||
        earlier.size != later.group.size ||
        std::ranges::any_of(readers_[earlier.outputs[0]], is_later)) {
      return false;
    }
    earlier.outputs.push_back(later.group.outputs[0]);
    earlier.updates.push_back(later.group.updates[0]);
    earlier.computed.insert(later.group.computed.begin(), later.group.computed.end());
    return true;
  }

  std::vector<FusionStep> Schedule() const {
    std::vector<FusionStep> steps;
    auto next = candidates_.rbegin();
    for (size_t position = 0; position < graph_.nodes.size(); ++position) {
      if (is_unfused_[position]) steps.push_back({&graph_.nodes[position]});
      for (; next != candidates_.rend() && (*next)->position == position; ++next) {
        const Candidate& candidate = **next;
        FusionGroup* last = steps.empty() ? nullptr : steps.back().group.get();
        if (candidate.is_absorbed || (last != nullptr && TryToMergeUpdates(*last, candidate)))
          continue;
        steps.push_back({nullptr, std::make_shared<FusionGroup>(candidate.group)});
      }
    }
    return steps;
  }

  const Graph& graph_;
  const CardTarget target_;
  std::vector<Role> roles_;                             // For each node.
  std::vector<std::vector<Reader>> readers_;            // For each value.
  std::vector<bool> follows_product_;                   // For each value.
  std::vector<bool> is_unfused_;                        // For each node.
  std::vector<std::unique_ptr<Candidate>> candidates_;  // From the last to the first.
  size_t now_ = 0;
};

}  // namespace

std::vector<FusionStep> FindFusionGroups(const Graph& graph, CardTarget target) {
  return GroupFinder(graph, target).Run();
}

}  // namespace tessera::internal
