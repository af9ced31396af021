#include "tessera/runtime/tensor/late_error_watch.h"

#include <algorithm>

namespace tessera::internal {

void LateErrorWatch::Add(const Tensor& tensor) {
  if (FaultsOf(tensor).empty()) return;
  faults_.Merge(FaultsOf(tensor));
  AddDevice(DeviceOf(tensor));
}

void LateErrorWatch::AddDevice(Device* device) {
  if (std::ranges::count(devices_, device, &DeviceRef::get) == 0) devices_.emplace_back(device);
}

void LateErrorWatch::AwaitUnlessOnOneDevice() {
  const FaultSlots open = faults_.OpenSlots();
  if (devices_.size() <= 1 || open.empty()) return;
  // The error can be ignored: a device that has failed also fails every later read of its tensors.
  for (const DeviceRef& device : devices_) device->stream().Synchronize().IgnoreError();
  for (const std::shared_ptr<FaultSlot>& slot : open) slot->Settle();
}

}  // namespace tessera::internal
