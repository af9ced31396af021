#include "tessera/device/pjrt/client.h"

#include "tessera/base/status.h"
#include "tessera/device/stablehlo/index_source.h"
#include "tessera/internal/dtype_sets.h"

namespace tessera::internal::pjrt {
namespace {

// A serialized CompileOptionsProto. It asks for one replica and one partition, and for an
// executable that is not bound to a device.
constexpr std::string_view kCompileOptions =
    "\x1a\x0f"                                      // executable_build_options {
    "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"  //   device_ordinal: -1
    "\x20\x01"                                      //   num_replicas: 1
    "\x28\x01"                                      //   num_partitions: 1 }
    "\x20\x01";                                     // compile_portable_executable: true

PJRT_Buffer_Type ElementTypeOf(DType dtype) {
  // PJRT_Buffer_Type lists the types of each kind in order of size: S8, S16, S32, S64, and so on.
  const int doublings = std::countr_zero(SizeOf(dtype));
  switch (kDTypeKinds[static_cast<int>(dtype)]) {
    case DTypeKind::kSigned:
      return static_cast<PJRT_Buffer_Type>(PJRT_Buffer_Type_S8 + doublings);
    case DTypeKind::kUnsigned:
      return static_cast<PJRT_Buffer_Type>(PJRT_Buffer_Type_U8 + doublings);
    case DTypeKind::kFloating:
      if (dtype == DType::kBFloat16) return PJRT_Buffer_Type_BF16;
      return static_cast<PJRT_Buffer_Type>(PJRT_Buffer_Type_F16 + doublings - 1);
    default:
      return PJRT_Buffer_Type_PRED;
  }
}

class PluginEvent final : public Event {
 public:
  PluginEvent(const PJRT_Api& api, PJRT_Event* event) : api_(api), event_(event) {}
  ~PluginEvent() override {
    TESSERA_PJRT_ARGS(PJRT_Event_Destroy, args);
    args.event = event_;
    ToStatus(api_, api_.PJRT_Event_Destroy(&args)).IgnoreError();
  }

  bool IsDone() override {
    TESSERA_PJRT_ARGS(PJRT_Event_IsReady, args);
    args.event = event_;
    return !ToStatus(api_, api_.PJRT_Event_IsReady(&args)).ok() || args.is_ready;
  }

  absl::Status Wait() override {
    std::call_once(awaited_, [&] {
      TESSERA_PJRT_ARGS(PJRT_Event_Await, args);
      args.event = event_;
      status_ = ToStatus(api_, api_.PJRT_Event_Await(&args));
    });
    return status_;
  }

 private:
  const PJRT_Api& api_;
  PJRT_Event* const event_;
  std::once_flag awaited_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::string> Client::ModelOf(PJRT_Device* device) const {
  TESSERA_PJRT_ARGS(PJRT_Device_GetDescription, description);
  description.device = device;
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_Device_GetDescription(&description)));
  TESSERA_PJRT_ARGS(PJRT_DeviceDescription_Kind, kind);
  kind.device_description = description.device_description;
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_DeviceDescription_Kind(&kind)));
  return std::string(kind.device_kind, kind.device_kind_size);
}

std::optional<MemoryUsage> Client::MemoryOf(PJRT_Device* device) const {
  TESSERA_PJRT_ARGS(PJRT_Device_MemoryStats, args);
  args.device = device;
  if (forked() || !ToStatus(api_, api_.PJRT_Device_MemoryStats(&args)).ok()) return std::nullopt;
  MemoryUsage usage = {args.bytes_in_use};
  if (args.peak_bytes_in_use_is_set) usage.peak = args.peak_bytes_in_use;
  if (args.bytes_limit_is_set && args.bytes_limit > 0) usage.limit = args.bytes_limit;
  return usage;
}

std::shared_ptr<PJRT_Buffer> Client::TakeOwnership(PJRT_Buffer* buffer) const {
  const auto destroy = [this](PJRT_Buffer* owned) {
    if (forked()) return;
    TESSERA_PJRT_ARGS(PJRT_Buffer_Destroy, args);
    args.buffer = owned;
    ToStatus(api_, api_.PJRT_Buffer_Destroy(&args)).IgnoreError();
  };
  return {buffer, destroy};
}

absl::StatusOr<Array> Client::Upload(PJRT_Device* device, DType dtype, const void* from,
                                     size_t bytes) const {
  const auto count = static_cast<int64_t>(bytes / SizeOf(dtype));
  TESSERA_PJRT_ARGS(PJRT_Client_BufferFromHostBuffer, args);
  args.client = client_;
  args.data = from;
  args.type = ElementTypeOf(dtype);
  args.dims = &count;
  args.num_dims = 1;
  args.host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall;
  args.device = device;
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_Client_BufferFromHostBuffer(&args)));
  Array array = {TakeOwnership(args.buffer), dtype, bytes, hlo::LargestIndex(dtype, from, count)};
  TESSERA_RETURN_IF_ERROR(PluginEvent(api_, args.done_with_host_buffer).Wait());
  return array;
}

absl::Status Client::Download(const Array& array, void* to) const {
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> done, StartDownload(array, to));
  return done->Wait();
}

absl::StatusOr<std::shared_ptr<Event>> Client::StartDownload(const Array& array, void* to) const {
  TESSERA_PJRT_ARGS(PJRT_Buffer_ToHostBuffer, args);
  args.src = array.buffer.get();
  args.dst = to;
  args.dst_size = array.bytes;
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_Buffer_ToHostBuffer(&args)));
  return std::make_shared<PluginEvent>(api_, args.event);
}

absl::StatusOr<Queued> Client::CopyTo(PJRT_Device* device, const Array& array) const {
  TESSERA_PJRT_ARGS(PJRT_Buffer_CopyToDevice, copy);
  copy.buffer = array.buffer.get();
  copy.dst_device = device;
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_Buffer_CopyToDevice(&copy)));
  const std::shared_ptr<PJRT_Buffer> result = TakeOwnership(copy.dst_buffer);
  TESSERA_PJRT_ARGS(PJRT_Buffer_ReadyEvent, ready);
  ready.buffer = result.get();
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_Buffer_ReadyEvent(&ready)));
  return Queued{{result}, std::make_shared<PluginEvent>(api_, ready.event)};
}

absl::StatusOr<LoadedExecutable> Client::CompileUncached(const std::string& text) const {
  constexpr std::string_view kFormat = "mlir";
  PJRT_Program program = {};
  program.struct_size = PJRT_Program_STRUCT_SIZE;
  program.code = const_cast<char*>(text.data());
  program.code_size = text.size();
  program.format = kFormat.data();
  program.format_size = kFormat.size();
  TESSERA_PJRT_ARGS(PJRT_Client_Compile, args);
  args.client = client_;
  args.program = &program;
  args.compile_options = kCompileOptions.data();
  args.compile_options_size = kCompileOptions.size();
  TESSERA_RETURN_IF_ERROR(At("cannot compile", ToStatus(api_, api_.PJRT_Client_Compile(&args))));
  const auto destroy = [this](PJRT_LoadedExecutable* owned) {
    if (forked()) return;
    TESSERA_PJRT_ARGS(PJRT_LoadedExecutable_Destroy, destroyed);
    destroyed.executable = owned;
    ToStatus(api_, api_.PJRT_LoadedExecutable_Destroy(&destroyed)).IgnoreError();
  };
  return LoadedExecutable(args.executable, destroy);
}

absl::StatusOr<LoadedExecutable> Client::Compile(const std::string& text) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_text_.find(text); found != by_text_.end()) {
    cache_.splice(cache_.begin(), cache_, found->second);
    return cache_.front().executable;
  }
  // Compiling may take seconds. Unlock, so that other threads can use cached executables meanwhile.
  lock.unlock();
  TESSERA_ASSIGN_OR_RETURN(const LoadedExecutable executable, CompileUncached(text));
  lock.lock();
  if (by_text_.contains(text)) return executable;
  cache_.push_front({text, executable});
  by_text_[cache_.front().text] = cache_.begin();
  if (cache_.size() > kMaxExecutables) {
    by_text_.erase(cache_.back().text);
    cache_.pop_back();
  }
  return executable;
}

absl::StatusOr<Queued> Client::Execute(PJRT_Device* device, const LoadedExecutable& executable,
                                       absl::Span<const Array> arguments,
                                       size_t result_count) const {
  std::vector<PJRT_Buffer*> inputs;
  inputs.reserve(arguments.size());
  for (const Array& argument : arguments) inputs.push_back(argument.buffer.get());
  std::vector<PJRT_Buffer*> outputs(result_count);
  PJRT_Buffer* const* const input_list = inputs.data();
  PJRT_Buffer** const output_list = outputs.data();
  PJRT_Event* done = nullptr;
  PJRT_ExecuteOptions options = {};
  options.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE;
  TESSERA_PJRT_ARGS(PJRT_LoadedExecutable_Execute, args);
  args.executable = executable.get();
  args.options = &options;
  args.argument_lists = &input_list;
  args.num_devices = 1;
  args.num_args = inputs.size();
  args.output_lists = &output_list;
  args.device_complete_events = &done;
  args.execute_device = device;
  TESSERA_RETURN_IF_ERROR(ToStatus(api_, api_.PJRT_LoadedExecutable_Execute(&args)));
  Queued queued = {{}, std::make_shared<PluginEvent>(api_, done)};
  for (PJRT_Buffer* output : outputs) queued.results.push_back(TakeOwnership(output));
  return queued;
}

}  // namespace tessera::internal::pjrt
