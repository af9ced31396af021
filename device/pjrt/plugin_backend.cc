#include "tessera/device/pjrt/plugin_backend.h"

#include <algorithm>
#include <atomic>

#include "tessera/base/status.h"
#include "tessera/device/cpu/host_pages.h"
#include "tessera/device/pjrt/plugin_stream.h"
#include "tessera/device/stablehlo/program.h"

namespace tessera::internal::pjrt {
namespace {

using Views = absl::Span<const TensorView* const>;

// Reserves addresses and counts bytes, but maps no memory. See Note [Plug-in memory].
class PluginPages final : public PageSource {
 public:
  PluginPages(const PhysicalDevice& physical, ArrayTable& arrays)
      : host_(MakeHostPages(
            std::make_shared<HostMemory>(physical.memory_bytes, physical.page_bytes))),
        arrays_(arrays) {}

  absl::StatusOr<char*> ReserveRange(size_t bytes) override { return host_->ReserveRange(bytes); }
  void FreeRange(char* range, size_t bytes) override { host_->FreeRange(range, bytes); }
  absl::Status Acquire(size_t bytes) override { return host_->Acquire(bytes); }
  void Release(size_t bytes) override { host_->Release(bytes); }
  absl::Status Map(char*, size_t) override { return absl::OkStatus(); }
  void Unmap(char*, size_t) override {}
  size_t FreeDeviceBytes() override { return host_->FreeDeviceBytes(); }
  const void* device_id() const override { return this; }

  bool wants_discards() const override { return true; }
  void Discard(char* address, size_t bytes) override { arrays_.Discard(address, bytes); }

 private:
  const std::unique_ptr<PageSource> host_;
  ArrayTable& arrays_;
};

class PluginProgram final : public CompiledProgram {
 public:
  PluginProgram(const Client& client, PJRT_Device* device, PluginStream& stream,
                LoadedExecutable executable, LoadedExecutable check, const hlo::Program& program)
      : client_(client),
        device_(device),
        stream_(stream),
        executable_(std::move(executable)),
        check_(std::move(check)),
        check_arguments_(program.check ? program.check->arguments : std::vector<size_t>()),
        result_count_(program.result_count),
        fallible_ops_(program.fallible_ops),
        safe_limits_(program.safe_limits) {}

  absl::Status Run(Views inputs, Views outputs, FaultRecord& fault) const override {
    if (result_count_ == 0) return absl::OkStatus();
    std::vector<Array> arguments;
    arguments.reserve(inputs.size());
    for (const TensorView* input : inputs) {
      if (input->size() == 0) continue;
      TESSERA_ASSIGN_OR_RETURN(arguments.emplace_back(), ArrayOf(*input));
    }
    Report report = {};
    TESSERA_ASSIGN_OR_RETURN(Queued run, Execute(arguments, report));
    if (report.op_index >= 0) {
      fault = {1, fallible_ops_[report.op_index], report.value, report.bound, nullptr};
    }
    TESSERA_RETURN_IF_ERROR(stream_.Track(std::move(run.done)));
    if (fault.failed != 0) return absl::OkStatus();
    auto result = run.results.begin();
    for (const TensorView* output : outputs) {
      if (output->size() == 0) continue;
      TESSERA_RETURN_IF_ERROR(
          stream_.arrays().Write(output->data, {*result++, output->dtype, output->bytes()}));
    }
    return absl::OkStatus();
  }

 private:
  // See hlo::Program::fallible_ops.
  struct Report {
    int64_t op_index = -1;
    int64_t value = 0;
    int64_t bound = 0;
  };

  static Array ReportOf(const Queued& run) {
    return {run.results.back(), DType::kInt64, sizeof(Report)};
  }

  absl::StatusOr<Array> ArrayOf(const TensorView& view) const {
    if (view.is_host_scalar) return client_.Upload(device_, view.dtype, view.data, view.bytes());
    return stream_.arrays().Read(view.data, view.bytes(), view.dtype);
  }

  bool MayReportFault(absl::Span<const Array> arguments) const {
    const auto is_met = [&](const hlo::IndexLimit& limit) {
      const std::optional<int64_t>& largest = arguments[limit.argument].largest_index;
      return largest && *largest < limit.bound;
    };
    return !safe_limits_ || !std::ranges::all_of(*safe_limits_, is_met);
  }

  // If the run may report a fault, this waits for the report.
  absl::StatusOr<Queued> Execute(absl::Span<const Array> arguments, Report& report) const {
    const bool needs_report = MayReportFault(arguments);
    if (needs_report && check_ != nullptr) return CheckAndExecute(arguments, report);
    TESSERA_ASSIGN_OR_RETURN(Queued run,
                             client_.Execute(device_, executable_, arguments, result_count_));
    if (needs_report) TESSERA_RETURN_IF_ERROR(client_.Download(ReportOf(run), &report));
    return run;
  }

  // Waits only for the check, whose report travels to the host while the program is being queued.
  absl::StatusOr<Queued> CheckAndExecute(absl::Span<const Array> arguments, Report& report) const {
    std::vector<Array> checked;
    checked.reserve(check_arguments_.size());
    for (const size_t position : check_arguments_) checked.push_back(arguments[position]);
    TESSERA_ASSIGN_OR_RETURN(const Queued check, client_.Execute(device_, check_, checked, 1));
    TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> downloaded,
                             client_.StartDownload(ReportOf(check), &report));
    // Even if this fails, the download must end before `report` does.
    absl::StatusOr<Queued> run = client_.Execute(device_, executable_, arguments, result_count_);
    TESSERA_RETURN_IF_ERROR(downloaded->Wait());
    return run;
  }

  const Client& client_;
  PJRT_Device* const device_;
  PluginStream& stream_;
  const LoadedExecutable executable_;
  const LoadedExecutable check_;  // May be null. See hlo::Program::check.
  const std::vector<size_t> check_arguments_;
  const size_t result_count_;
  const std::vector<const OpDef*> fallible_ops_;
  const std::optional<std::vector<hlo::IndexLimit>> safe_limits_;
};

// No two back ends share an ArrayTable, so each gets a MemorySpace of its own.
MemorySpace NewMemorySpace() {
  static std::atomic<int> count = 0;
  return {MemorySpace::Kind::kPlugin, count++};
}

class PluginBackend final : public DeviceBackend, public ProgramCompiler {
 public:
  PluginBackend(Client& client, PJRT_Device* device, const PhysicalDevice& physical)
      : DeviceBackend({.kernel = nullptr, .memory = NewMemorySpace(), .awaits_faults = true}),
        client_(client),
        device_(device),
        stream_(client, device),
        pages_(physical, stream_.arrays()) {}

  Stream& stream() override { return stream_; }
  PageSource& pages() override { return pages_; }
  int sm_count() override { return 0; }
  ProgramCompiler* compiler() override { return this; }
  std::shared_ptr<FaultRecord> NewFaultRecord() override { return std::make_shared<FaultRecord>(); }
  void Close() override {}

  absl::Status Supports(const OpDef& op, const KernelContext&) const override {
    if (op.lower != nullptr) return absl::OkStatus();
    return Error(absl::StatusCode::kUnimplemented, "the op has no lowering to StableHLO, so a ",
                 "plug-in cannot run it. Run it on another device, or turn soft placement on.");
  }

  absl::Status Launch(KernelCall& call) override {
    const KernelContext& context = call.context;
    TESSERA_RETURN_IF_ERROR(Supports(call.op, context));
    hlo::ProgramBuilder builder;
    hlo::Values inputs;
    // A host scalar is passed as an argument, not as a constant, so that one executable serves all
    // of its values.
    for (const TensorView* input : context.inputs) inputs.push_back(builder.AddArgument(*input));
    const hlo::Values results =
        builder.AddCall(call.op, *context.params, std::move(inputs), context.outputs);
    TESSERA_ASSIGN_OR_RETURN(const auto program, Compile(builder.Finish(results)));
    FaultRecord fault = {};
    TESSERA_RETURN_IF_ERROR(program->Run(context.inputs, context.outputs, fault));
    return fault.failed != 0 ? TakeFault(fault) : absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<CompiledProgram>> Compile(const hlo::Program& program) override {
    LoadedExecutable executable;
    if (program.result_count > 0) {
      TESSERA_ASSIGN_OR_RETURN(executable, client_.Compile(program.text));
    }
    LoadedExecutable check;
    if (program.check) {
      TESSERA_ASSIGN_OR_RETURN(check, client_.Compile(program.check->text));
    }
    return std::make_unique<PluginProgram>(client_, device_, stream_, executable, check, program);
  }

 private:
  Client& client_;
  PJRT_Device* const device_;
  PluginStream stream_;
  PluginPages pages_;
};

}  // namespace

Backend MakePluginBackend(Client& client, PJRT_Device* device, const PhysicalDevice& physical) {
  return {std::make_shared<PluginBackend>(client, device, physical)};
}

}  // namespace tessera::internal::pjrt
