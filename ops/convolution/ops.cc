#include "tessera/ops/convolution/ops.h"

#include "tessera/ops/convolution/lowering.h"
#include "tessera/ops/define.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

struct ConvolutionOp : BuiltInOp {
  using Params = ConvParams;
  static constexpr OpDef kDef = {.name = "Conv", .min_inputs = 2, .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    TESSERA_RETURN_IF_ERROR(CheckSameDType(c));
    const ImageLayout parts[] = {p.window.input(), p.window.filter(), p.window.output()};
    return c.AddOutput(c.input(0).dtype, parts[static_cast<int>(p.result)].Stored(p.window.rank));
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params& p) {
    return ConvolutionScratch(target, p, c);
  }
  static PlanOr Prepare(auto target, const KernelContext& c, const Params& p, KernelPlans& plans) {
    return PrepareConvolution(target, p, c, plans);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Convolve(target, p, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) {
    return hlo::LowerConvolution(c, p);
  }

  // Each part is linear in the other two. So an input's gradient is that part, computed from the
  // other input and from the upstream gradient in the place of the result.
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    const auto result = static_cast<int>(p.result);
    std::vector<Tensor> parts(c.inputs.begin(), c.inputs.end());
    parts.insert(parts.begin() + result, c.dy());
    Gradients gradients(2);
    for (int input = 0; input < 2; ++input) {
      if (!c.needed[input]) continue;
      const int part = input < result ? input : input + 1;
      gradients[input] = ConvolutionPart(parts[part == 0 ? 1 : 0], parts[part == 2 ? 1 : 2],
                                         {p.window, static_cast<ConvPart>(part), p.allow_tf32});
    }
    return gradients;
  }
};

struct PlanField {
  std::string ToString() const {
    const ConvEpilogue& epilogue = plan.epilogue;
    std::string text = plan.window.ToString();
    if (epilogue.adds_bias) text += " + bias";
    if (epilogue.adds_residual) text += " + residual";
    if (epilogue.clamps()) {
      absl::StrAppend(&text, " clamped to [", epilogue.low, ", ", epilogue.high, "]");
    }
    return text;
  }

  PackedConvolution plan;
};

// Given only a filter, this op packs it. Given images, a packed filter and the operands of the
// epilogue, it convolves.
struct PackedConvolutionOp : BuiltInOp {
  struct Params {
    PlanField packed;
  };
  static constexpr OpDef kDef = {.name = "PackedConv", .max_inputs = 4};

  static absl::Status Infer(ShapeContext& c, const Params& p) {
    const PackedConvolution& plan = p.packed.plan;
    if (c.inputs.size() == 1) {
      return c.AddOutput(DType::kUInt8, {static_cast<int64_t>(plan.filter_bytes)});
    }
    return c.AddOutput(DType::kFloat32, plan.window.output().Stored(plan.window.rank));
  }
  static size_t Scratch(cpu::Target, const KernelContext&, const Params& p) {
    return p.packed.plan.scratch_bytes;
  }
  static absl::Status Run(cpu::Target, const KernelContext& c, const Params& p) {
    const PackedConvolution& plan = p.packed.plan;
    return cpu::RunPlan(c.inputs.size() == 1 ? *plan.packing : *plan.convolving, c);
  }
};

}  // namespace

std::optional<PackedConvolution> PlanPackedConvolution(const ConvParams& params,
                                                       const ConvEpilogue& epilogue,
                                                       Device& device) {
  const Window& w = params.window;
  if (w.input().Stored(w.rank).num_elements() == 0) return std::nullopt;
  auto plan = cpu::PlanPacking(w, epilogue, device.backend().thread_count());
  return plan.ok() ? std::optional(*std::move(plan)) : std::nullopt;
}

Tensor PackFilter(const Tensor& filter, const PackedConvolution& plan) {
  return Call<PackedConvolutionOp>({&filter}, {{plan}});
}

Tensor ConvolvePacked(const Tensor& x, const Tensor& packed_filter, const Tensor& bias,
                      const Tensor& residual, const PackedConvolution& plan) {
  absl::InlinedVector<const Tensor*, 4> inputs = {&x, &packed_filter};
  if (plan.epilogue.adds_bias) inputs.push_back(&bias);
  if (plan.epilogue.adds_residual) inputs.push_back(&residual);
  return Call<PackedConvolutionOp>(inputs, {{plan}});
}

Tensor ConvolutionPart(const Tensor& first, const Tensor& second, const ConvParams& params) {
  return Call<ConvolutionOp>({&first, &second}, params);
}

}  // namespace tessera::internal
