#include <algorithm>

#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"
#include "tessera/runtime/execution/executor.h"

namespace tessera::internal {

Graph FoldConstants(Graph graph, DerivedConstants& derived) {
  // A result that is much larger than its operands is cheaper to compute than to keep.
  constexpr size_t kFreeBytes = size_t{64} << 10;
  return Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) -> Tensor {
    std::vector<Tensor> operands;
    size_t operand_bytes = 0;
    for (const ValueId id : node.inputs) {
      if (!r.value(id).is_constant()) return {};
      operands.push_back(r.value(id).constant);
      operand_bytes += r.value(id).view().bytes();
    }
    const size_t bytes = node.is_view() ? 0 : r.value(node.outputs[0]).view().bytes();
    if (r.MayFail(node) || bytes > operand_bytes + kFreeBytes) return {};
    // The recipe holds the parameters as text, which may round floats. So only ops whose parameters
    // print exactly are shared among graphs.
    const bool is_plain = node.is_view() || node.Is("Transpose") || node.Is("ConcatV2") ||
                          node.Is("Fill") || TraitsOf(*node.op).cpu_loop != nullptr;
    const std::string recipe = absl::StrCat(node.op->name, "(", node.params->ToString(*node.op),
                                            ")", r.shape(node.outputs[0]).ToString());
    return derived.Get(is_plain ? recipe : "", operands, bytes,
                       [&] { return Run(*node.op, Pointers(operands), *node.params); });
  });
}

}  // namespace tessera::internal
