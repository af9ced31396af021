#include "tessera/runtime/instruments/instruments.h"

#include "tessera/base/status.h"

namespace tessera::internal {

void Instruments::Add(std::shared_ptr<Instrument> instrument) {
  const std::lock_guard lock(mutex_);
  list_.push_back(std::move(instrument));
  any_ = true;
}

void Instruments::Remove(const std::shared_ptr<Instrument>& instrument) {
  const std::lock_guard lock(mutex_);
  std::erase(list_, instrument);
  any_ = !list_.empty();
}

Instruments::List Instruments::list() const {
  const std::lock_guard lock(mutex_);
  return list_;
}

absl::Status Instruments::PermitByEach(Activity activity, Device& device) const {
  for (const auto& instrument : list())
    TESSERA_RETURN_IF_ERROR(instrument->Permit(activity, device));
  return absl::OkStatus();
}

void Span::Begin(const Instruments& instruments, Activity activity, Device& device,
                 std::string_view name) {
  for (const auto& instrument : instruments.list()) {
    if (Instrument::Ending end = instrument->Begin(activity, device, name))
      endings_.push_back(std::move(end));
  }
}

}  // namespace tessera::internal
