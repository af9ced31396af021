#include "tessera/embed/guest_scope.h"

#include "tessera/base/status.h"
#include "tessera/device/guest/stand_in.h"
#include "tessera/runtime/runtime.h"

namespace tessera {
namespace internal {
namespace {

// Charges a guest's allocations to a slice's pool.
class PoolAccount final : public GuestAccount {
 public:
  explicit PoolAccount(DeviceRef device) : device_(std::move(device)) {}

  bool Charge(size_t bytes) override {
    const OutsideGuestScope outside;
    return device_->accepts_ops() &&
           device_->instruments().Permit(Activity::kAllocation, *device_).ok() &&
           device_->pool().ChargeExternal(bytes);
  }
  void Correct(int64_t bytes) override {
    const OutsideGuestScope outside;
    if (!device_->forked()) device_->pool().CorrectExternal(bytes);
  }
  Usage GetUsage() override {
    const size_t limit = device_->pool().budget().limit;
    return {.limit = limit, .free = std::min(limit, device_->pool().Headroom())};
  }

 private:
  const DeviceRef device_;
};

}  // namespace
}  // namespace internal

struct GuestScope::State {
  internal::DeviceRef device;
  internal::GuestSlice slice{};
  // While the lease lives, the slice stays on its SMs and its card is current on this thread.
  std::shared_ptr<void> lease{};
  const internal::GuestSlice* outer = nullptr;
};

absl::Status GuestScope::Enable() { return internal::LoadStandIn(); }

GuestScope::GuestScope(Context& context, std::string_view device)
    : status_(internal::At("Cannot open a GuestScope", Open(context, device))) {
  if (status_.ok()) return;
  if (const auto runtime = internal::RuntimeOf(context); runtime.ok()) {
    (*runtime)->Log(status_.message());
  }
}

GuestScope::~GuestScope() {
  if (state_ == nullptr) return;
  internal::SetThreadGuestSlice(state_->outer);
  // A forked child may neither take the slice's locks nor call the driver.
  if (state_->device->forked()) std::ignore = state_.release();
}

absl::Status GuestScope::Open(Context& context, std::string_view device) {
  // Enable must come first, because looking up the device loads the real driver.
  const absl::Status enabled = Enable();
  TESSERA_ASSIGN_OR_RETURN(internal::DeviceRef found, internal::FindDevice(context, device));
  internal::CudaInterop* cuda = found->backend().cuda_interop();
  if (cuda == nullptr) {
    return internal::Invalid(found->title(), " is not on a real card, so CUDA cannot run in it. ",
                             "Name a slice of a GPU that is not emulated.");
  }
  TESSERA_RETURN_IF_ERROR(enabled);
  auto state = std::make_unique<State>(found);
  state->slice.account = std::make_shared<internal::PoolAccount>(std::move(found));
  state->lease = cuda->BindGuest(state->slice);
  state->outer = internal::SetThreadGuestSlice(&state->slice);
  state_ = std::move(state);
  return absl::OkStatus();
}

}  // namespace tessera
