#include "tessera/device/kernel_plans.h"

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

constexpr size_t kMaxPlansOfAKind = 512;

}  // namespace

PlanOr KernelPlans::Get(const std::type_info& kind, std::string_view key,
                        absl::FunctionRef<PlanOr()> make) {
  {
    const std::lock_guard lock(mutex_);
    const Plans& plans = plans_[&kind];
    if (const auto known = plans.find(key); known != plans.end()) return known->second;
  }
  // `make` may allocate, and an allocation may call Evict, so the mutex must not be held here.
  std::shared_ptr<const KernelPlan> plan;
  const auto make_plan = [&]() -> absl::Status {
    TESSERA_ASSIGN_OR_RETURN(plan, make());
    return absl::OkStatus();
  };
  CudaInterop* cuda = backend_.cuda_interop();
  TESSERA_RETURN_IF_ERROR(cuda != nullptr ? cuda->RunInContext(make_plan) : make_plan());
  const std::lock_guard lock(mutex_);
  Plans& plans = plans_[&kind];
  if (plans.size() == kMaxPlansOfAKind) plans.clear();
  return plans.try_emplace(key, std::move(plan)).first->second;
}

absl::StatusOr<BufferRef> KernelPlans::Allocate(size_t bytes) {
  absl::Status status;
  BufferRef memory = pool_.Allocate(bytes, "a kernel's plan", status);
  TESSERA_RETURN_IF_ERROR(status);
  const std::lock_guard lock(mutex_);
  holds_memory_ = true;
  return memory;
}

bool KernelPlans::Evict() {
  const std::lock_guard lock(mutex_);
  if (!holds_memory_ || plans_.empty()) return false;
  plans_.clear();
  return true;
}

}  // namespace tessera::internal
