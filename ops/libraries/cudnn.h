// cuDNN's graph interface, which is loaded on first use.
#pragma once

#include <cudnn.h>

#include <memory>
#include <mutex>
#include <vector>

#include "tessera/device/kernel_plans.h"

namespace tessera::internal::cuda {

using Descriptor = std::shared_ptr<void>;

struct Setting {
  template <typename T>
  Setting(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value)
      : name(name), type(type), count(1), values(&value) {}
  Setting(cudnnBackendAttributeName_t name, const Ints& list)
      : name(name), type(CUDNN_TYPE_INT64), count(std::ssize(list)), values(list.data()) {}
  Setting(cudnnBackendAttributeName_t name, const Descriptor& descriptor)
      : name(name), type(CUDNN_TYPE_BACKEND_DESCRIPTOR), count(1), pointer(descriptor.get()) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void* values = nullptr;
  void* pointer = nullptr;  // The value, if `values` is null.
};

// Creates and finalizes a descriptor. Fails with UNIMPLEMENTED if cuDNN does not support it.
absl::StatusOr<Descriptor> Describe(cudnnBackendDescriptorType_t type,
                                    std::initializer_list<Setting> settings);
cudnnDataType_t CudnnType(DType dtype);

// A cuDNN handle holds a stream, so each slice has its own handle. Destroying a handle would wait
// for every slice's kernels, so the destructor keeps it for the next slice on the same card.
class CudnnHandle final : public KernelPlan {
 public:
  // Loads cuDNN, or says why it cannot.
  static absl::StatusOr<std::shared_ptr<const CudnnHandle>> Of(KernelPlans& plans);

  struct FreeList;
  CudnnHandle(cudnnHandle_t handle, FreeList& spares) : handle(handle), spares_(spares) {}
  ~CudnnHandle() override;

  cudnnHandle_t handle;
  mutable std::mutex mutex;

 private:
  FreeList& spares_;
};

// One way to run an operation.
struct CudnnEngine final : KernelPlan {
  // `tensors` are in the order of their ids, which count from 0.
  absl::Status Run(absl::Span<void* const> tensors, const KernelContext& context) const;

  std::shared_ptr<const CudnnHandle> handle;
  std::vector<Descriptor> parts;  // What `plan` refers to.
  Descriptor plan;
  size_t workspace = 0;
  mutable std::atomic<bool> has_run = false;
};

// The ways to run an operation, best first. Those whose results vary from run to run, or that lose
// precision, are left out.
class CudnnEngines final : public KernelPlan {
 public:
  // The last of `parts` is the operation, which refers to the others.
  static PlanOr Find(std::shared_ptr<const CudnnHandle> handle, std::vector<Descriptor> parts,
                     int sm_count, bool allows_tensor_cores);

  // Returns the best engine that needs at most `limit` bytes of workspace, or null.
  absl::StatusOr<std::shared_ptr<const CudnnEngine>> Best(size_t limit, CudaInterop& card) const;

 private:
  // Returns null if cuDNN cannot build an execution plan for `configuration`.
  absl::StatusOr<std::shared_ptr<const CudnnEngine>> Build(const Descriptor& configuration) const;

  std::shared_ptr<const CudnnHandle> handle_;
  std::vector<Descriptor> parts_;
  std::vector<Descriptor> configurations_;
  mutable std::mutex mutex_;
  // The results of Build for a prefix of `configurations_`. Engines are built on demand, because
  // each takes milliseconds.
  mutable std::vector<std::shared_ptr<const CudnnEngine>> built_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal::cuda
