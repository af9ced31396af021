// Makes the OpDef of a built-in op from a struct that has:
//
//   kDef       An OpDef with the name and all other plain facts, but no functions.
//   Params     A struct. Execute sets its fields, in order, from the attrs of kDef. An op that
//              needs more has a `Parse(attrs)` of its own.
//   Infer(shape_context, params)
//
// and, where they apply:
//
//   kTraits    Its OpTraits.
//   Run(target, kernel_context, params), and beside it Scratch and Prepare. See support/targets.h.
//   Lower(lowering_context, params), which gives its results in StableHLO, for plug-ins.
//   Gradient(gradient_context, params)
#pragma once

#include <boost/pfr/core.hpp>
#include <cmath>
#include <cstring>
#include <typeinfo>

#include "absl/strings/str_cat.h"
#include "tessera/device/stablehlo/program.h"
#include "tessera/ops/support/targets.h"
#include "tessera/runtime/execution/executor.h"

namespace tessera::internal {

#ifdef TESSERA_WITH_CUDA
inline constexpr bool kWithCuda = true;
#else
inline constexpr bool kWithCuda = false;
#endif

using AttrKind = Attrs::Kind;
using Lowering = hlo::LoweringContext;

// The base of the structs described at the top of this file. It supplies the defaults.
struct BuiltInOp {
  struct Params {};
  static constexpr OpTraits kTraits = {};
};

template <typename Field>
std::string FormatField(const Field& field) {
  if constexpr (requires { std::variant_size<Field>::value; }) {
    return std::visit([](const auto& value) { return FormatField(value); }, field);
  } else if constexpr (std::is_constructible_v<Attrs::Value, Field>) {
    return FormatAttr(field);
  } else if constexpr (requires { field.ToString(); }) {
    return field.ToString();
  } else if constexpr (std::is_enum_v<Field>) {
    return absl::StrCat(static_cast<int>(field));
  } else {
    return absl::StrCat(field.size(), " items");
  }
}

// Whether two fields are known to be equal. Always false for a type that cannot be compared by its
// bytes, other than a floating-point number or Ints.
template <typename Field>
bool IsSameField(const Field& a, const Field& b) {
  if constexpr (std::is_floating_point_v<Field>) {
    return a == b && std::signbit(a) == std::signbit(b);
  } else if constexpr (std::has_unique_object_representations_v<Field>) {
    return std::memcmp(&a, &b, sizeof(Field)) == 0;
  } else if constexpr (std::is_same_v<Field, Ints>) {
    return a == b;
  } else {
    return false;
  }
}

template <typename Fields>
class TypedParams final : public Params {
 public:
  explicit TypedParams(Fields given) : fields(std::move(given)) {}

  std::shared_ptr<const Params> Clone() const override {
    return std::make_shared<TypedParams>(fields);
  }
  int64_t OutputCount(const OpDef& op) const override {
    if constexpr (requires { fields.output_count(); }) return fields.output_count();
    return op.outputs;
  }
  std::string ToString(const OpDef& op) const override {
    std::string text;
    boost::pfr::for_each_field(fields, [&](const auto& field, size_t i) {
      const bool named = i < op.attrs.size();
      absl::StrAppend(&text, i == 0 ? "" : ", ", named ? op.attrs[i].name : "", named ? "=" : "",
                      FormatField(field));
    });
    return text;
  }
  bool Equals(const Params& other) const override {
    const Fields* theirs = other.As<Fields>();
    return theirs != nullptr &&
           AreSame(*theirs, std::make_index_sequence<boost::pfr::tuple_size_v<Fields>>());
  }
  Attrs AsAttrs(const OpDef& op) const override {
    Attrs attrs;
    boost::pfr::for_each_field(fields, [&]<typename Field>(const Field& field, size_t i) {
      if constexpr (std::is_constructible_v<Attrs::Value, Field>) {
        if (i < op.attrs.size()) attrs.Set(op.attrs[i].name, field);
      }
    });
    return attrs;
  }

  const Fields fields;

 private:
  template <size_t... kField>
  bool AreSame(const Fields& other, std::index_sequence<kField...>) const {
    return (... && IsSameField(boost::pfr::get<kField>(fields), boost::pfr::get<kField>(other)));
  }
  const void* FieldsOfType(const std::type_info& type) const override {
    return type == typeid(Fields) ? &fields : nullptr;
  }
};

template <typename Op>
typename Op::Params ParseParams(const Attrs& attrs) {
  if constexpr (requires { Op::Parse(attrs); }) {
    return Op::Parse(attrs);
  } else if constexpr (Op::kDef.attrs.empty()) {
    return {};
  } else {
    typename Op::Params params = {};
    [&]<size_t... kField>(std::index_sequence<kField...>) {
      [[maybe_unused]] const auto parse = [&]<size_t kIndex, typename Field>(Field& field) {
        constexpr auto kKind = static_cast<size_t>(Op::kDef.attrs[kIndex].kind);
        static_assert(std::is_same_v<Field, std::variant_alternative_t<kKind, Attrs::Value>>,
                      "A field of Params must have the type of the attr at its position.");
        field = attrs.Get<Field>(Op::kDef.attrs[kIndex].name, field);
      };
      (parse.template operator()<kField>(boost::pfr::get<kField>(params)), ...);
    }(std::make_index_sequence<Op::kDef.attrs.size()>());
    return params;
  }
}

// Calls `use` with the op's Params. The executor passes them in `given`, already parsed. They are
// parsed from `attrs` only when an app has found the op's functions through ListOps and calls them
// with a context of its own.
template <typename Op, typename Use>
auto WithParams(const Params* given, const Attrs& attrs, const Use& use) {
  using Typed = TypedParams<typename Op::Params>;
  if constexpr (std::is_empty_v<typename Op::Params>) {
    return use(typename Op::Params());
  } else {
    if (given != nullptr && typeid(*given) == typeid(Typed)) [[likely]] {
      return use(static_cast<const Typed*>(given)->fields);
    }
    return use(ParseParams<Op>(attrs));
  }
}

template <typename Op, typename Target>
constexpr Kernel DefineKernel() {
  using Fields = typename Op::Params;
  Kernel kernel;
  if constexpr (requires(KernelContext c, Fields p) { Op::Run(Target(), c, p); }) {
    kernel.run = [](const KernelContext& c) {
      return WithParams<Op>(c.params, c.attrs,
                            [&](const Fields& p) { return Op::Run(Target(), c, p); });
    };
  }
  if constexpr (requires(KernelContext c, Fields p) { Op::Scratch(Target(), c, p); }) {
    kernel.scratch = [](const KernelContext& c) {
      return WithParams<Op>(c.params, c.attrs,
                            [&](const Fields& p) { return Op::Scratch(Target(), c, p); });
    };
  }
  if constexpr (requires(KernelContext c, Fields p, KernelPlans& plans) {
                  Op::Prepare(Target(), c, p, plans);
                }) {
    kernel.prepare = [](const KernelContext& c, KernelPlans& plans) {
      return WithParams<Op>(c.params, c.attrs,
                            [&](const Fields& p) { return Op::Prepare(Target(), c, p, plans); });
    };
  }
  return kernel;
}

template <typename Op>
inline constexpr OpTraits kTraitsOf = [] {
  OpTraits traits = Op::kTraits;
  traits.parse = [](const Attrs& attrs) -> std::shared_ptr<const Params> {
    if constexpr (std::is_empty_v<typename Op::Params>) {
      return NoParams().Clone();
    } else {
      return std::make_shared<TypedParams<typename Op::Params>>(ParseParams<Op>(attrs));
    }
  };
  return traits;
}();

template <typename Op>
constexpr OpDef DefineOp() {
  using Fields = typename Op::Params;
  OpDef op = Op::kDef;
  op.traits = &kTraitsOf<Op>;
  op.infer = [](ShapeContext& c) {
    return WithParams<Op>(&StateOf(c).params, c.attrs,
                          [&](const Fields& p) { return Op::Infer(c, p); });
  };
  op.cpu = DefineKernel<Op, cpu::Target>();
  if constexpr (kWithCuda) op.cuda = DefineKernel<Op, cuda::Target>();
  if constexpr (requires(const Lowering& c, Fields p) { Op::Lower(c, p); }) {
    op.lower = [](Lowering& c) {
      c.results = WithParams<Op>(&c.params, c.params.attrs(),
                                 [&](const Fields& p) { return hlo::Values{Op::Lower(c, p)}; });
    };
  }
  if constexpr (requires(GradientContext c, Fields p) { Op::Gradient(c, p); }) {
    op.gradient = [](const GradientContext& c) {
      return WithParams<Op>(c.params, c.attrs, [&](const Fields& p) { return Op::Gradient(c, p); });
    };
  }
  return op;
}

template <typename Op>
inline constexpr OpDef kOp = DefineOp<Op>();

template <typename Op>
Outputs CallAll(Inputs inputs, typename Op::Params params = {}) {
  if constexpr (std::is_empty_v<typename Op::Params>) {
    return RunAll(kOp<Op>, inputs, NoParams());
  } else {
    return RunAll(kOp<Op>, inputs, TypedParams(std::move(params)));
  }
}

// Issues the op, and gives its first output.
template <typename Op>
Tensor Call(Inputs inputs, typename Op::Params params = {}) {
  return std::move(CallAll<Op>(inputs, std::move(params))[0]);
}

}  // namespace tessera::internal
