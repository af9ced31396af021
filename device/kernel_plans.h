// What kernels prepare once and use many times, such as cuBLAS's choice of an algorithm.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <typeindex>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "tessera/device/backend.h"
#include "tessera/device/memory/pool.h"

namespace tessera::internal {

class KernelPlan {
 public:
  virtual ~KernelPlan() = default;
};

using PlanOr = absl::StatusOr<std::shared_ptr<const KernelPlan>>;

// The plans of one logical device, for Kernel::prepare. They are dropped when the slice is short of
// memory; a call or a graph that uses one keeps it alive. Every method is thread-safe.
class KernelPlans final : public Evictable {
 public:
  KernelPlans(DeviceBackend& backend, Pool& pool)
      : Evictable(Cost::kRebuild), backend_(backend), pool_(pool) {}

  // The plan for `key`. If there is none, `make` is called, with the card's context current.
  template <typename Key>
  PlanOr Get(const Key& key, absl::FunctionRef<PlanOr()> make) {
    static_assert(std::has_unique_object_representations_v<Key>, "A key is compared as bytes.");
    return Get(typeid(Key), {reinterpret_cast<const char*>(&key), sizeof(key)}, make);
  }
  // Allocates device memory for a plan to hold. The memory counts against the slice's limit.
  absl::StatusOr<BufferRef> Allocate(size_t bytes);
  DeviceBackend& backend() const { return backend_; }

  bool Evict() override;

 private:
  using Plans = absl::flat_hash_map<std::string, std::shared_ptr<const KernelPlan>>;

  PlanOr Get(const std::type_info& kind, std::string_view key, absl::FunctionRef<PlanOr()> make);

  DeviceBackend& backend_;
  Pool& pool_;
  std::mutex mutex_;
  absl::flat_hash_map<const std::type_info*, Plans> plans_ ABSL_GUARDED_BY(mutex_);
  bool holds_memory_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tessera::internal
