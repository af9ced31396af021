#include "tessera/graph/codegen/cuda/loader.h"

#include <map>

#include "tessera/device/cuda/driver.h"
#include "tessera/graph/codegen/cuda/compiler.h"
#include "tessera/graph/codegen/cuda/tensor_maps.h"
#include "tessera/graph/codegen/kernel_families.h"
#include "tessera/graph/codegen/kernel_source.h"

#define TESSERA_MODULES(function, ...) CuStatus(Modules().function(__VA_ARGS__), #function)

namespace tessera::internal {

class LoadedKernel {
 public:
  CUfunction function = nullptr;
  bool can_start_early = false;
};

namespace {

struct ModuleApi {
  SharedLibrary library{"libcuda.so.1"};
  TESSERA_DRIVER_CALL(Require, cuFuncSetAttribute);
  TESSERA_DRIVER_CALL(Require, cuLaunchKernelEx);
  TESSERA_DRIVER_CALL(Require, cuModuleGetFunction);
  TESSERA_DRIVER_CALL(Require, cuModuleLoadData);
};

const ModuleApi& Modules() {
  static constinit MadeOnce<const ModuleApi> api;
  return api.Get();
}

// The kernels that are loaded on one card.
struct CardKernels {
  std::shared_ptr<const LoadedKernel> Find(const std::string& program) {
    const std::lock_guard lock(mutex);
    const auto found = by_program.find(program);
    return found == by_program.end() ? nullptr : found->second;
  }

  KernelFamilies families;
  std::mutex mutex;
  absl::flat_hash_map<std::string, std::shared_ptr<const LoadedKernel>> by_program
      ABSL_GUARDED_BY(mutex);
};

absl::Status LoadOne(const std::string& code, const GeneratedKernel& kernel, LoadedKernel& loaded) {
  CUmodule module = nullptr;
  TESSERA_RETURN_IF_ERROR(TESSERA_MODULES(cuModuleLoadData, &module, code.data()));
  const std::string name(FunctionNameOf(kernel));
  TESSERA_RETURN_IF_ERROR(
      TESSERA_MODULES(cuModuleGetFunction, &loaded.function, module, name.c_str()));
  if (kernel.prefers_shared_memory) {
    TESSERA_RETURN_IF_ERROR(TESSERA_MODULES(cuFuncSetAttribute, loaded.function,
                                            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                            CU_SHAREDMEM_CARVEOUT_MAX_SHARED));
  }
  return TESSERA_MODULES(cuFuncSetAttribute, loaded.function,
                         CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes);
}

}  // namespace

std::optional<CardTarget> TargetOf(Device& device) {
  if (device.backend().cuda_interop() == nullptr || !Modules().library.status().ok()) {
    return std::nullopt;
  }
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    Cu().cuDeviceGetAttribute(&value, name, device.properties().memory.ordinal);
    return value;
  };
  const CardTarget target = {10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                 attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                             device.backend().sm_count()};
  return target.sm_count > 0 && CanCompileFor(target.architecture) ? std::optional(target)
                                                                   : std::nullopt;
}

absl::Status LoadKernels(absl::Span<GeneratedKernel> kernels, Device& device, CardTarget target) {
  CudaInterop& cuda = *device.backend().cuda_interop();
  TESSERA_ASSIGN_OR_RETURN(void* const kept,
                           cuda.LibraryHandle("NVRTC", []() -> void* { return new CardKernels; }));
  CardKernels& card = *static_cast<CardKernels*>(kept);
  card.families.Generalize(kernels);

  std::map<std::string, std::vector<GeneratedKernel*>> missing;
  for (GeneratedKernel& kernel : kernels) {
    std::string program = ProgramOf(kernel);
    kernel.loaded = card.Find(program);
    if (kernel.loaded == nullptr) missing[std::move(program)].push_back(&kernel);
  }
  if (missing.empty()) return absl::OkStatus();
  std::vector<std::string> programs;
  programs.reserve(missing.size());
  for (const auto& [program, users] : missing) programs.push_back(program);
  TESSERA_ASSIGN_OR_RETURN(const std::vector<std::string> codes,
                           CompileAll(programs, target.architecture));

  for (size_t i = 0; i < programs.size(); ++i) {
    const std::vector<GeneratedKernel*>& users = missing.at(programs[i]);
    const auto loaded = std::make_shared<LoadedKernel>();
    loaded->can_start_early = target.architecture >= 90;
    TESSERA_RETURN_IF_ERROR(
        cuda.RunInContext([&] { return LoadOne(codes[i], *users[0], *loaded); }));
    for (GeneratedKernel* user : users) user->loaded = loaded;
    const std::lock_guard lock(card.mutex);
    card.by_program[programs[i]] = loaded;
  }
  return absl::OkStatus();
}

absl::Status LaunchGenerated(const GeneratedKernel& kernel, const KernelContext& context,
                             bool starts_early) {
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                             .pad = {},
                             .value = {.programmaticStreamSerializationAllowed = 1}};
  const CUlaunchConfig config = {
      .gridDimX = static_cast<unsigned>(kernel.blocks),
      .gridDimY = 1,
      .gridDimZ = 1,
      .blockDimX = static_cast<unsigned>(kernel.threads),
      .blockDimY = 1,
      .blockDimZ = 1,
      .sharedMemBytes = static_cast<unsigned>(kernel.shared_bytes),
      .hStream = static_cast<CUstream>(context.cuda.stream),
      .attrs = &early,
      .numAttrs = starts_early && kernel.loaded->can_start_early ? 1U : 0U};
  auto slots = SlotsFor(kernel, context);
  TensorMaps maps;
  if (kernel.tile) TESSERA_RETURN_IF_ERROR(EncodeTensorMaps(*kernel.tile, context, maps));
  void* arguments[] = {slots.data(), &maps};
  return TESSERA_MODULES(cuLaunchKernelEx, &config, kernel.loaded->function, arguments, nullptr);
}

absl::Status QueueCopy(const TensorView& from, const TensorView& to, const KernelContext& context) {
  return TESSERA_CU(cuMemcpyDtoDAsync, DevicePointer(to.data), DevicePointer(from.data), to.bytes(),
                    static_cast<CUstream>(context.cuda.stream));
}

}  // namespace tessera::internal
