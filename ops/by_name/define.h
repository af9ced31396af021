// Makes the OpDef through which Execute calls a composite function, which is one made of other ops.
// kComposite takes a struct that has a `kDef` as in ops/define.h, `kInputs` if some input tensors
// supply attrs, and `Expand(inputs, attrs)`, which returns one tensor or several.
#pragma once

#include "tessera/ops/composite/compose.h"
#include "tessera/ops/registry.h"

namespace tessera::internal {

using TensorList = absl::Span<const Tensor>;
using OutputsOr = absl::StatusOr<Outputs>;
using enum AttrInput::Form;
using AttrKind = Attrs::Kind;

template <typename Op>
inline constexpr OpTraits kCompositeTraits = [] {
  OpTraits traits;
  if constexpr (requires { Op::kInputs; }) traits.attr_inputs = Op::kInputs;
  traits.expand = [](TensorList inputs, const Attrs& attrs) -> OutputsOr {
    if constexpr (Op::kDef.outputs == 1) {
      absl::StatusOr<Tensor> result = Op::Expand(inputs, attrs);
      if (!result.ok()) return result.status();
      return Outputs{*std::move(result)};
    } else {
      return Op::Expand(inputs, attrs);
    }
  };
  return traits;
}();

template <typename Op>
inline constexpr OpDef kComposite = [] {
  OpDef op = Op::kDef;
  op.traits = &kCompositeTraits<Op>;
  return op;
}();

}  // namespace tessera::internal
