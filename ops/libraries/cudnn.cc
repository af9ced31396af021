#include "tessera/ops/libraries/cudnn.h"

#include <algorithm>
#include <numeric>

#include "tessera/base/exit_guard.h"
#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"

#define TESSERA_CUDNN(function, ...) \
  TESSERA_RETURN_IF_ERROR(CudnnStatus(Cudnn().function(__VA_ARGS__), #function))

namespace tessera::internal::cuda {
namespace {

struct CudnnApi {
  SharedLibrary library{absl::StrCat("libcudnn.so.", CUDNN_MAJOR)};
  TESSERA_FUNCTION(cudnnBackendCreateDescriptor);
  TESSERA_FUNCTION(cudnnBackendDestroyDescriptor);
  TESSERA_FUNCTION(cudnnBackendExecute);
  TESSERA_FUNCTION(cudnnBackendFinalize);
  TESSERA_FUNCTION(cudnnBackendGetAttribute);
  TESSERA_FUNCTION(cudnnBackendSetAttribute);
  TESSERA_FUNCTION(cudnnCreate);
  TESSERA_FUNCTION(cudnnGetErrorString);
  TESSERA_FUNCTION(cudnnSetStream);
};

const CudnnApi& Cudnn() {
  static constinit MadeOnce<const CudnnApi> api;
  return api.Get();
}

absl::Status CudnnStatus(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  const bool is_declined = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  return Error(is_declined ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal, call,
               " failed: ", Cudnn().cudnnGetErrorString(status),
               ". Check that the card has memory free outside all reserves, or set ",
               "CUDNN_LOGLEVEL_DBG=1 and CUDNN_LOGDEST_DBG=stderr to see the reason.");
}

absl::StatusOr<Descriptor> NewDescriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  TESSERA_CUDNN(cudnnBackendCreateDescriptor, type, &made);
  return Descriptor(made, [](void* descriptor) {
    const ExitGuard guard;
    if (guard.admitted()) Cudnn().cudnnBackendDestroyDescriptor(descriptor);
  });
}

absl::Status Set(const Descriptor& descriptor, const Setting& setting) {
  TESSERA_CUDNN(cudnnBackendSetAttribute, descriptor.get(), setting.name, setting.type,
                setting.count, setting.values != nullptr ? setting.values : &setting.pointer);
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<std::vector<T>> GetList(const Descriptor& descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most) {
  std::vector<T> values(most);
  int64_t count = 0;
  TESSERA_CUDNN(cudnnBackendGetAttribute, descriptor.get(), name, type, most, &count,
                values.data());
  values.resize(std::min(count, most));
  return values;
}

// cuDNN fills in descriptors that the caller has made.
absl::StatusOr<std::vector<Descriptor>> GetDescriptors(const Descriptor& descriptor,
                                                       cudnnBackendAttributeName_t name,
                                                       cudnnBackendDescriptorType_t type,
                                                       int64_t most) {
  std::vector<Descriptor> descriptors(most);
  std::vector<void*> pointers;
  for (Descriptor& each : descriptors) {
    TESSERA_ASSIGN_OR_RETURN(each, NewDescriptor(type));
    pointers.push_back(each.get());
  }
  int64_t count = 0;
  TESSERA_CUDNN(cudnnBackendGetAttribute, descriptor.get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                most, &count, pointers.data());
  descriptors.resize(std::min(count, most));
  return descriptors;
}

absl::StatusOr<bool> IsAcceptable(const Descriptor& configuration, bool allows_tensor_cores) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<Descriptor> engine,
                           GetDescriptors(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                          CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engine.empty()) return false;
  TESSERA_ASSIGN_OR_RETURN(const auto numerics,
                           GetList<cudnnBackendNumericalNote_t>(
                               engine[0], CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                               CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  TESSERA_ASSIGN_OR_RETURN(const auto behaviours,
                           GetList<cudnnBackendBehaviorNote_t>(
                               engine[0], CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                               CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && allows_tensor_cores);
  };
  // Engines that compile at run time are rejected, because that can take seconds for each new
  // shape.
  return std::ranges::all_of(numerics, is_harmless) &&
         std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

absl::StatusOr<std::vector<Descriptor>> HeuristicConfigs(const Descriptor& graph,
                                                         cudnnBackendHeurMode_t mode,
                                                         std::optional<int32_t> sm_count) {
  constexpr int64_t kMaxHeuristicConfigs = 64;
  TESSERA_ASSIGN_OR_RETURN(const Descriptor heuristics,
                           NewDescriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR));
  TESSERA_RETURN_IF_ERROR(Set(heuristics, {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph}));
  TESSERA_RETURN_IF_ERROR(
      Set(heuristics, {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}));
  if (sm_count) {
    TESSERA_RETURN_IF_ERROR(
        Set(heuristics, {CUDNN_ATTR_ENGINEHEUR_SM_COUNT_TARGET, CUDNN_TYPE_INT32, *sm_count}));
  }
  TESSERA_CUDNN(cudnnBackendFinalize, heuristics.get());
  return GetDescriptors(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMaxHeuristicConfigs);
}

}  // namespace

absl::StatusOr<Descriptor> Describe(cudnnBackendDescriptorType_t type,
                                    std::initializer_list<Setting> settings) {
  TESSERA_ASSIGN_OR_RETURN(Descriptor descriptor, NewDescriptor(type));
  for (const Setting& setting : settings) TESSERA_RETURN_IF_ERROR(Set(descriptor, setting));
  TESSERA_CUDNN(cudnnBackendFinalize, descriptor.get());
  return descriptor;
}

cudnnDataType_t CudnnType(DType dtype) {
  if (dtype == DType::kFloat16) return CUDNN_DATA_HALF;
  if (dtype == DType::kBFloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

struct CudnnHandle::FreeList {
  std::mutex mutex;
  std::vector<cudnnHandle_t> handles ABSL_GUARDED_BY(mutex);
};

absl::StatusOr<std::shared_ptr<const CudnnHandle>> CudnnHandle::Of(KernelPlans& plans) {
  if (!Cudnn().library.status().ok()) {
    return Error(absl::StatusCode::kUnavailable, "cuDNN cannot be loaded (",
                 Cudnn().library.status().message(),
                 "). Install it, and set CUDA_HOME or LD_LIBRARY_PATH to find it.");
  }
  const auto lease = [&]() -> PlanOr {
    TESSERA_ASSIGN_OR_RETURN(void* const kept,
                             plans.backend().cuda_interop()->LibraryHandle(
                                 "cuDNN", []() -> void* { return new FreeList; }));
    FreeList& spares = *static_cast<FreeList*>(kept);
    const std::lock_guard lock(spares.mutex);
    cudnnHandle_t made = nullptr;
    if (spares.handles.empty()) {
      TESSERA_CUDNN(cudnnCreate, &made);
      GuardAgainstNewExitHandlers();
    } else {
      made = spares.handles.back();
      spares.handles.pop_back();
    }
    return std::make_shared<CudnnHandle>(made, spares);
  };
  enum class Key { kHandle };
  TESSERA_ASSIGN_OR_RETURN(const auto leased, plans.Get(Key::kHandle, lease));
  return std::static_pointer_cast<const CudnnHandle>(leased);
}

CudnnHandle::~CudnnHandle() {
  const std::lock_guard lock(spares_.mutex);
  spares_.handles.push_back(handle);
}

absl::Status CudnnEngine::Run(absl::Span<void* const> tensors, const KernelContext& context) const {
  Ints ids(tensors.size());
  std::iota(ids.begin(), ids.end(), 0);
  Setting addresses(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, tensors.front());
  addresses.count = std::ssize(tensors);
  TESSERA_ASSIGN_OR_RETURN(
      const Descriptor arguments,
      Describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
               {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids},
                addresses,
                {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, context.scratch}}));
  const std::lock_guard lock(handle->mutex);
  TESSERA_CUDNN(cudnnSetStream, handle->handle, static_cast<cudaStream_t>(context.cuda.stream));
  TESSERA_CUDNN(cudnnBackendExecute, handle->handle, plan.get(), arguments.get());
  if (!has_run.exchange(true)) GuardAgainstNewExitHandlers();
  return absl::OkStatus();
}

PlanOr CudnnEngines::Find(std::shared_ptr<const CudnnHandle> handle, std::vector<Descriptor> parts,
                          int sm_count, bool allows_tensor_cores) {
  auto engines = std::make_shared<CudnnEngines>();
  engines->handle_ = std::move(handle);
  engines->parts_ = std::move(parts);
  const std::lock_guard lock(engines->handle_->mutex);
  TESSERA_ASSIGN_OR_RETURN(
      const Descriptor graph,
      Describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
               {{CUDNN_ATTR_OPERATIONGRAPH_OPS, engines->parts_.back()},
                {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, engines->handle_->handle}}));
  engines->parts_.push_back(graph);
  // Given an SM count below the card's, cuDNN suggests only engines that can limit themselves to
  // that many SMs, and often none. So also ask without a count: the slice's stream confines those
  // engines to its SMs anyway.
  for (const auto& [mode, sms] : {std::pair(CUDNN_HEUR_MODE_A, std::optional(sm_count)),
                                  {CUDNN_HEUR_MODE_A, std::nullopt},
                                  {CUDNN_HEUR_MODE_FALLBACK, std::nullopt}}) {
    const absl::StatusOr<std::vector<Descriptor>> suggested = HeuristicConfigs(graph, mode, sms);
    if (absl::IsUnimplemented(suggested.status())) continue;
    TESSERA_RETURN_IF_ERROR(suggested.status());
    for (const Descriptor& configuration : *suggested) {
      TESSERA_ASSIGN_OR_RETURN(const bool keep, IsAcceptable(configuration, allows_tensor_cores));
      if (keep) engines->configurations_.push_back(configuration);
    }
  }
  GuardAgainstNewExitHandlers();
  return engines;
}

absl::StatusOr<std::shared_ptr<const CudnnEngine>> CudnnEngines::Build(
    const Descriptor& configuration) const {
  const std::lock_guard lock(handle_->mutex);
  absl::StatusOr<Descriptor> plan =
      Describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
               {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_->handle},
                {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration}});
  if (absl::IsUnimplemented(plan.status())) return nullptr;
  auto engine = std::make_shared<CudnnEngine>();
  TESSERA_ASSIGN_OR_RETURN(engine->plan, std::move(plan));
  TESSERA_ASSIGN_OR_RETURN(const auto workspace,
                           GetList<int64_t>(engine->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                            CUDNN_TYPE_INT64, 1));
  engine->workspace = workspace.at(0);
  engine->handle = handle_;
  engine->parts = parts_;
  engine->parts.push_back(configuration);
  return engine;
}

absl::StatusOr<std::shared_ptr<const CudnnEngine>> CudnnEngines::Best(size_t limit,
                                                                      CudaInterop& card) const {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < configurations_.size(); ++i) {
    if (i == built_.size()) {
      std::shared_ptr<const CudnnEngine> engine;
      TESSERA_RETURN_IF_ERROR(card.RunInContext([&]() -> absl::Status {
        TESSERA_ASSIGN_OR_RETURN(engine, Build(configurations_[i]));
        return absl::OkStatus();
      }));
      built_.push_back(std::move(engine));
    }
    if (built_[i] != nullptr && built_[i]->workspace <= limit) return built_[i];
  }
  return nullptr;
}

}  // namespace tessera::internal::cuda
