#include "tessera/graph/passes/passes.h"
#include "tessera/graph/passes/rewriter.h"

namespace tessera::internal {

Graph ShareRepeatedWork(Graph graph) {
  // Each host scalar is a separate constant, so host scalars are compared by their bytes.
  const auto key_of = [](const Rewriter& r, const Node& node) {
    std::string key;
    for (const ValueId id : node.inputs) {
      const Value& value = r.value(id);
      if (!value.view().is_host_scalar) {
        absl::StrAppend(&key, "%", id, ",");
        continue;
      }
      const TensorView& number = ViewOf(value.constant);
      absl::StrAppend(&key, DTypeName(number.dtype),
                      std::string_view(number.as<char>(), number.bytes()));
    }
    return std::pair(node.op, key + node.params->ToString(*node.op));
  };
  absl::flat_hash_map<std::pair<const OpDef*, std::string>, Node> earlier;
  return Rewriter::Apply(std::move(graph), [&](Rewriter& r, const Node& node) -> Tensor {
    // Sharing an update would keep it from running in place. For an op without inputs, such as a
    // fill, keeping the result alive costs more than computing it again.
    if (TraitsOf(*node.op).updates_inputs || node.inputs.empty()) return {};
    const auto [original, is_new] = earlier.try_emplace(key_of(r, node), node);
    if (is_new || !original->second.params->Equals(*node.params)) return {};
    return r[original->second.outputs[0]];
  });
}

}  // namespace tessera::internal
