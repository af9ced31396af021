// Convolution through oneDNN. The library computes in float32 and in layouts of its own choice, so
// each operand may be reordered through scratch memory, which counts against the slice's limit.
#include <algorithm>
#include <array>
#include <vector>

#include "tessera/device/kernel_plans.h"
#include "tessera/ops/convolution/kernels.h"
#include "tessera/ops/libraries/onednn.h"
#include "tessera/ops/support/cpu_each.h"

namespace tessera::internal::cpu {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, dnnl_status_t (*)(T*)>;
using MemoryDesc = Owned<dnnl_memory_desc>;
using PrimitiveDesc = Owned<dnnl_primitive_desc>;
using Primitive = Owned<dnnl_primitive>;

constexpr std::array kParts = {ConvPart::kImage, ConvPart::kFilter, ConvPart::kOutput};

struct Problem {
  Window window;
  ConvPart result;
  int64_t dtype;
  int64_t threads;
};

// How oneDNN names each part when it is given, and when it is computed.
struct Role {
  int argument;
  dnnl_query_t query;
};
Role RoleOf(ConvPart part, ConvPart result) {
  if (part == ConvPart::kImage) {
    return part == result ? Role{DNNL_ARG_DIFF_SRC, dnnl_query_diff_src_md}
                          : Role{DNNL_ARG_SRC, dnnl_query_src_md};
  }
  if (part == ConvPart::kFilter) {
    return part == result ? Role{DNNL_ARG_DIFF_WEIGHTS, dnnl_query_diff_weights_md}
                          : Role{DNNL_ARG_WEIGHTS, dnnl_query_weights_md};
  }
  return part == result ? Role{DNNL_ARG_DST, dnnl_query_dst_md}
                        : Role{DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md};
}

// Where an argument of a step is: in one of the kernel's tensors, or else in its scratch memory.
struct Argument {
  int name;
  const_dnnl_memory_desc_t layout;  // A descriptor of the plan owns it.
  std::optional<size_t> tensor;     // Counted through the inputs, and then the output.
  size_t scratch_offset = 0;
};

struct Step {
  PrimitiveDesc descriptor;
  std::vector<Argument> arguments;
  // Null in a step that rarely runs, which makes one each time. Its code takes memory.
  Primitive primitive{nullptr, OneDnn().dnnl_primitive_destroy};
};

struct ConvolutionPlan final : KernelPlan {
  std::vector<Step> steps;
  ConvEpilogue epilogue;
  std::optional<Step> without_clamp;  // See RunPlan.
  size_t scratch_bytes = 0;
  int threads = 1;
};

const_dnnl_memory_desc_t Query(const PrimitiveDesc& descriptor, dnnl_query_t what) {
  return OneDnn().dnnl_primitive_desc_query_md(descriptor.get(), what, 0);
}

absl::StatusOr<Primitive> CreatePrimitive(const PrimitiveDesc& descriptor) {
  dnnl_primitive_t made = nullptr;
  TESSERA_DNNL(dnnl_primitive_create, &made, descriptor.get());
  return Primitive(made, OneDnn().dnnl_primitive_destroy);
}

class Planner {
 public:
  explicit Planner(const Problem& problem) : problem_(problem) {}

  PlanOr Run() {
    TESSERA_RETURN_IF_ERROR(Start());
    TESSERA_ASSIGN_OR_RETURN(PrimitiveDesc convolution, Describe(ConvPart::kOutput, nullptr));
    if (problem_.result != ConvPart::kOutput) {
      TESSERA_ASSIGN_OR_RETURN(convolution, Describe(problem_.result, convolution.get()));
    }
    std::vector<Argument> arguments;
    for (const ConvPart part : kParts) {
      const Role role = RoleOf(part, problem_.result);
      TESSERA_ASSIGN_OR_RETURN(const MemoryDesc stored, LayoutOf(part, false));
      Argument argument = {role.argument, Query(convolution, role.query), PositionOf(part)};
      if (OneDnn().dnnl_memory_desc_equal(stored.get(), argument.layout) == 0) {
        argument.tensor.reset();
        argument.scratch_offset = Reserve(argument.layout);
        TESSERA_RETURN_IF_ERROR(AddReorder(part, stored.get(), argument));
      }
      arguments.push_back(argument);
    }
    TESSERA_RETURN_IF_ERROR(AddStep(std::move(convolution), std::move(arguments), plan_->steps));
    std::ranges::move(last_steps_, std::back_inserter(plan_->steps));
    return plan_;
  }

  absl::StatusOr<PackedConvolution> RunForPackedFilter(const ConvEpilogue& epilogue) {
    TESSERA_RETURN_IF_ERROR(Start());
    plan_->epilogue = epilogue;
    keeps_image_layouts_ = true;
    if (epilogue.adds_bias) {
      dnnl_memory_desc_t made = nullptr;
      TESSERA_DNNL(dnnl_memory_desc_create_with_tag, &made, 1, &problem_.window.out_channels,
                   dnnl_f32, dnnl_a);
      bias_.reset(made);
    }
    TESSERA_ASSIGN_OR_RETURN(PrimitiveDesc convolution, DescribeWith(epilogue));
    packed_filter_ = Query(convolution, dnnl_query_weights_md);
    const std::vector<Argument> arguments = PackedArguments(convolution);
    TESSERA_RETURN_IF_ERROR(AddStep(std::move(convolution), arguments, plan_->steps));
    if (epilogue.clamps()) {
      TESSERA_ASSIGN_OR_RETURN(PrimitiveDesc unclamped,
                               DescribeWith({epilogue.adds_bias, epilogue.adds_residual}));
      plan_->without_clamp = NewStep(std::move(unclamped), arguments);
    }

    const auto packing = std::make_shared<ConvolutionPlan>();
    packing->threads = plan_->threads;
    TESSERA_RETURN_IF_ERROR(SetPostOps({}));
    TESSERA_ASSIGN_OR_RETURN(const MemoryDesc stored, LayoutOf(ConvPart::kFilter, false));
    TESSERA_RETURN_IF_ERROR(AddReorder({DNNL_ARG_FROM, stored.get(), 0},
                                       {DNNL_ARG_TO, packed_filter_, 1}, packing->steps));
    TESSERA_ASSIGN_OR_RETURN(const std::string layout, NameOfPacking());
    return PackedConvolution{.window = problem_.window,
                             .epilogue = epilogue,
                             .layout = layout,
                             .filter_bytes = OneDnn().dnnl_memory_desc_get_size(packed_filter_),
                             .scratch_bytes = plan_->scratch_bytes,
                             .packing = packing,
                             .convolving = plan_};
  }

 private:
  absl::Status Start() {
    plan_->threads = static_cast<int>(problem_.threads);
    TESSERA_DNNL(dnnl_threadpool_interop_set_max_concurrency, plan_->threads);
    dnnl_primitive_attr_t attributes = nullptr;
    TESSERA_DNNL(dnnl_primitive_attr_create, &attributes);
    attributes_.reset(attributes);
    TESSERA_DNNL(dnnl_primitive_attr_set_scratchpad_mode, attributes, dnnl_scratchpad_mode_user);
    return absl::OkStatus();
  }

  // The bias is no post-op, but an argument of the convolution itself.
  absl::Status SetPostOps(const ConvEpilogue& epilogue) {
    dnnl_post_ops_t made = nullptr;
    TESSERA_DNNL(dnnl_post_ops_create, &made);
    const Owned<dnnl_post_ops> post_ops(made, OneDnn().dnnl_post_ops_destroy);
    if (epilogue.adds_residual) {
      TESSERA_ASSIGN_OR_RETURN(const MemoryDesc residual, LayoutOf(ConvPart::kOutput, false));
      TESSERA_DNNL(dnnl_post_ops_append_binary, made, dnnl_binary_add, residual.get());
    }
    if (epilogue.clamps()) {
      TESSERA_DNNL(dnnl_post_ops_append_eltwise, made, dnnl_eltwise_clip, epilogue.low,
                   epilogue.high);
    }
    TESSERA_DNNL(dnnl_primitive_attr_set_post_ops, attributes_.get(), made);
    return absl::OkStatus();
  }

  absl::StatusOr<PrimitiveDesc> DescribeWith(const ConvEpilogue& epilogue) {
    TESSERA_RETURN_IF_ERROR(SetPostOps(epilogue));
    return Describe(ConvPart::kOutput, nullptr);
  }

  std::vector<Argument> PackedArguments(const PrimitiveDesc& convolution) const {
    std::vector<Argument> arguments;
    const auto add = [&](int name, const_dnnl_memory_desc_t layout) {
      arguments.push_back({name, layout, arguments.size()});
    };
    const_dnnl_memory_desc_t output = Query(convolution, dnnl_query_dst_md);
    add(DNNL_ARG_SRC, Query(convolution, dnnl_query_src_md));
    add(DNNL_ARG_WEIGHTS, packed_filter_);
    if (plan_->epilogue.adds_bias) {
      add(DNNL_ARG_BIAS,
          OneDnn().dnnl_primitive_desc_query_md(convolution.get(), dnnl_query_weights_md, 1));
    }
    if (plan_->epilogue.adds_residual)
      add(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, output);
    add(DNNL_ARG_DST, output);
    return arguments;
  }

  // A key that is the same for convolutions whose filters are packed in the same way.
  absl::StatusOr<std::string> NameOfPacking() const {
    size_t size = 0;
    TESSERA_DNNL(dnnl_memory_desc_get_blob, nullptr, &size, packed_filter_);
    std::string name(size, '\0');
    TESSERA_DNNL(dnnl_memory_desc_get_blob, reinterpret_cast<uint8_t*>(name.data()), &size,
                 packed_filter_);
    const bool channels_last = problem_.window.filter_channels_last != 0;
    return name + (channels_last ? "from channels last" : "from channels first");
  }

  size_t PositionOf(ConvPart part) const {
    if (part == problem_.result) return 2;
    return static_cast<size_t>(part) - (part > problem_.result ? 1 : 0);
  }

  // The layout of a part as it is stored, or one that leaves the choice to oneDNN.
  absl::StatusOr<MemoryDesc> LayoutOf(ConvPart part, bool any) const {
    const Window& w = problem_.window;
    const ImageLayout layouts[] = {w.input(), w.filter(), w.output()};
    Ints dims = layouts[static_cast<int>(part)].Dims(w.rank);
    Ints strides = layouts[static_cast<int>(part)].Strides(w.rank);
    if (part == ConvPart::kFilter && w.groups > 1) {
      dims[0] /= w.groups;
      strides.insert(strides.begin(), dims[0] * strides[0]);
      dims.insert(dims.begin(), w.groups);
    }
    const auto dtype = static_cast<DType>(problem_.dtype);
    const auto rank = static_cast<int>(dims.size());
    dnnl_memory_desc_t layout = nullptr;
    if (any) {
      TESSERA_DNNL(dnnl_memory_desc_create_with_tag, &layout, rank, dims.data(), dnnl_f32,
                   dnnl_format_tag_any);
    } else {
      const dnnl_data_type_t half = dtype == DType::kFloat16 ? dnnl_f16 : dnnl_bf16;
      TESSERA_DNNL(dnnl_memory_desc_create_with_strides, &layout, rank, dims.data(),
                   dtype == DType::kFloat32 ? dnnl_f32 : half, strides.data());
    }
    return MemoryDesc(layout, OneDnn().dnnl_memory_desc_destroy);
  }

  absl::StatusOr<PrimitiveDesc> Describe(ConvPart result, dnnl_primitive_desc_t forward) const {
    const bool any = !keeps_image_layouts_;
    TESSERA_ASSIGN_OR_RETURN(const MemoryDesc image, LayoutOf(ConvPart::kImage, any));
    TESSERA_ASSIGN_OR_RETURN(const MemoryDesc filter, LayoutOf(ConvPart::kFilter, true));
    TESSERA_ASSIGN_OR_RETURN(const MemoryDesc output, LayoutOf(ConvPart::kOutput, any));
    const Ints strides = problem_.window.Along(&WindowAxis::stride);
    const Ints before = problem_.window.Along(&WindowAxis::before);
    const Ints after = problem_.window.Along(&WindowAxis::after);
    // oneDNN counts the gaps between taps.
    Ints gaps = problem_.window.Along(&WindowAxis::dilation);
    for (int64_t& gap : gaps) --gap;
    dnnl_engine_t engine = OneDnn().engine;
    dnnl_primitive_desc_t made = nullptr;
    if (result == ConvPart::kOutput) {
      const bool infers = problem_.result == ConvPart::kOutput;
      TESSERA_DNNL(dnnl_convolution_forward_primitive_desc_create, &made, engine,
                   infers ? dnnl_forward_inference : dnnl_forward_training, dnnl_convolution_direct,
                   image.get(), packed_filter_ != nullptr ? packed_filter_ : filter.get(),
                   bias_.get(), output.get(), strides.data(), gaps.data(), before.data(),
                   after.data(), attributes_.get());
    } else if (result == ConvPart::kImage) {
      TESSERA_DNNL(dnnl_convolution_backward_data_primitive_desc_create, &made, engine,
                   dnnl_convolution_direct, image.get(), filter.get(), output.get(), strides.data(),
                   gaps.data(), before.data(), after.data(), forward, attributes_.get());
    } else {
      TESSERA_DNNL(dnnl_convolution_backward_weights_primitive_desc_create, &made, engine,
                   dnnl_convolution_direct, image.get(), filter.get(), nullptr, output.get(),
                   strides.data(), gaps.data(), before.data(), after.data(), forward,
                   attributes_.get());
    }
    return PrimitiveDesc(made, OneDnn().dnnl_primitive_desc_destroy);
  }

  // Adds a step that reorders an input's tensor into `staged`. For the result, the step goes from
  // `staged` to the tensor, and runs after the convolution.
  absl::Status AddReorder(ConvPart part, const_dnnl_memory_desc_t stored, const Argument& staged) {
    Argument from = {DNNL_ARG_FROM, stored, PositionOf(part)};
    Argument to = {DNNL_ARG_TO, staged.layout, std::nullopt, staged.scratch_offset};
    if (part == problem_.result) {
      std::swap(from, to);
      std::swap(from.name, to.name);
    }
    return AddReorder(from, to, part == problem_.result ? last_steps_ : plan_->steps);
  }

  absl::Status AddReorder(Argument from, Argument to, std::vector<Step>& steps) {
    dnnl_primitive_desc_t made = nullptr;
    TESSERA_DNNL(dnnl_reorder_primitive_desc_create, &made, from.layout, OneDnn().engine, to.layout,
                 OneDnn().engine, attributes_.get());
    PrimitiveDesc reorder(made, OneDnn().dnnl_primitive_desc_destroy);
    from.layout = Query(reorder, dnnl_query_src_md);
    to.layout = Query(reorder, dnnl_query_dst_md);
    return AddStep(std::move(reorder), {from, to}, steps);
  }

  Step NewStep(PrimitiveDesc descriptor, std::vector<Argument> arguments) {
    const_dnnl_memory_desc_t scratchpad = Query(descriptor, dnnl_query_scratchpad_md);
    if (OneDnn().dnnl_memory_desc_get_size(scratchpad) > 0) {
      arguments.push_back({DNNL_ARG_SCRATCHPAD, scratchpad, std::nullopt, Reserve(scratchpad)});
    }
    return {std::move(descriptor), std::move(arguments)};
  }

  absl::Status AddStep(PrimitiveDesc descriptor, std::vector<Argument> arguments,
                       std::vector<Step>& steps) {
    Step step = NewStep(std::move(descriptor), std::move(arguments));
    TESSERA_ASSIGN_OR_RETURN(step.primitive, CreatePrimitive(step.descriptor));
    steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  size_t Reserve(const_dnnl_memory_desc_t layout) {
    constexpr size_t kCacheLine = 64;
    const size_t lines = (OneDnn().dnnl_memory_desc_get_size(layout) + kCacheLine - 1) / kCacheLine;
    return std::exchange(plan_->scratch_bytes, plan_->scratch_bytes + lines * kCacheLine);
  }

  const Problem problem_;
  const std::shared_ptr<ConvolutionPlan> plan_ = std::make_shared<ConvolutionPlan>();
  Owned<dnnl_primitive_attr> attributes_{nullptr, OneDnn().dnnl_primitive_attr_destroy};
  MemoryDesc bias_{nullptr, OneDnn().dnnl_memory_desc_destroy};
  bool keeps_image_layouts_ = false;
  const_dnnl_memory_desc_t packed_filter_ = nullptr;  // Once oneDNN has chosen its layout.
  std::vector<Step> last_steps_;
};

// Returns null if oneDNN does not support the convolution, in which case the plain kernel runs.
PlanOr PlanFor(const ConvParams& p, const KernelContext& c, KernelPlans& plans, int threads) {
  const DType dtype = c.output().dtype;
  if (dtype == DType::kFloat64 || HasEmptyInput(c)) return nullptr;
  TESSERA_RETURN_IF_ERROR(LoadOneDnn());
  const Problem problem = {p.window, p.result, static_cast<int64_t>(dtype), threads};
  return plans.Get(problem, [&]() -> PlanOr {
    PlanOr plan = Planner(problem).Run();
    return absl::IsUnimplemented(plan.status()) ? nullptr : plan;
  });
}

size_t ScratchOf(const PlanOr& plan) {
  if (!plan.ok() || *plan == nullptr) return 0;
  return static_cast<const ConvolutionPlan&>(**plan).scratch_bytes;
}

absl::Status RunStep(const Step& step, const Primitive& primitive, dnnl_stream_t stream,
                     const KernelContext& c) {
  std::vector<Owned<dnnl_memory>> memories;
  std::vector<dnnl_exec_arg_t> arguments;
  for (const Argument& argument : step.arguments) {
    void* data = static_cast<char*>(c.scratch) + argument.scratch_offset;
    if (const std::optional<size_t> i = argument.tensor) {
      data = *i < c.inputs.size() ? c.input(*i).data : c.output().data;
    }
    dnnl_memory_t memory = nullptr;
    TESSERA_DNNL(dnnl_memory_create, &memory, argument.layout, OneDnn().engine, data);
    memories.emplace_back(memory, OneDnn().dnnl_memory_destroy);
    arguments.push_back({argument.name, memory});
  }
  TESSERA_DNNL(dnnl_primitive_execute, primitive.get(), stream, static_cast<int>(arguments.size()),
               arguments.data());
  return absl::OkStatus();
}

absl::Status RunKeepingNans(const ConvolutionPlan& plan, dnnl_stream_t stream,
                            const KernelContext& c) {
  const Step& step = *plan.without_clamp;
  TESSERA_ASSIGN_OR_RETURN(const Primitive primitive, CreatePrimitive(step.descriptor));
  TESSERA_RETURN_IF_ERROR(RunStep(step, primitive, stream, c));
  auto* const sums = static_cast<float*>(c.output().data);
  // std::clamp leaves a NaN as it is.
  return Each::Run(c, c.output().size(), kGrain, [&](int64_t i) {
    sums[i] = std::clamp(sums[i], plan.epilogue.low, plan.epilogue.high);
  });
}

}  // namespace

// Returns 0 if planning fails. PrepareConvolution then reports the error.
size_t ConvolutionScratch(Target, const ConvParams& p, const KernelContext& c) {
  if (c.plans == nullptr) return 0;
  return ScratchOf(PlanFor(p, c, *c.plans, c.plans->backend().thread_count()));
}

PlanOr PrepareConvolution(Target, const ConvParams& p, const KernelContext& c, KernelPlans& plans) {
  // The slice may have gained threads since its scratch memory was measured.
  for (int threads = plans.backend().thread_count(); threads > 0; --threads) {
    PlanOr plan = PlanFor(p, c, plans, threads);
    if (ScratchOf(plan) <= c.scratch_bytes) return plan;
  }
  return nullptr;
}

absl::Status Convolve(Target, const ConvParams& p, const KernelContext& c) {
  return c.plan == nullptr ? RunPlainConvolution<Each>(p, c) : RunPlan(*c.plan, c);
}

absl::StatusOr<PackedConvolution> PlanPacking(const Window& window, const ConvEpilogue& epilogue,
                                              int threads) {
  TESSERA_RETURN_IF_ERROR(LoadOneDnn());
  const Problem problem = {window, ConvPart::kOutput, static_cast<int64_t>(DType::kFloat32),
                           threads};
  return Planner(problem).RunForPackedFilter(epilogue);
}

absl::Status RunPlan(const KernelPlan& any_plan, const KernelContext& c) {
  const auto& plan = static_cast<const ConvolutionPlan&>(any_plan);
  TESSERA_DNNL(dnnl_threadpool_interop_set_max_concurrency, plan.threads);
  ThreadPoolAdapter threads(*c.threads, plan.threads);
  dnnl_stream_t made = nullptr;
  TESSERA_DNNL(dnnl_threadpool_interop_stream_create, &made, OneDnn().engine, &threads);
  const Owned<dnnl_stream> stream(made, OneDnn().dnnl_stream_destroy);
  for (const Step& step : plan.steps) {
    absl::Status status;
    threads.Watch([&] { status = RunStep(step, step.primitive, made, c); });
    TESSERA_RETURN_IF_ERROR(status);
  }
  // oneDNN's clamp turns a NaN into a bound. The instructions that do so raise the processor's flag
  // for an invalid operation, even for a quiet NaN, so the loss can be noticed at no cost.
  const bool may_have_lost_nan = plan.without_clamp && threads.saw_invalid_operation();
  return may_have_lost_nan ? RunKeepingNans(plan, made, c) : absl::OkStatus();
}

}  // namespace tessera::internal::cpu
