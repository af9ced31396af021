#include "tessera/train/host_copy.h"

#include "tessera/base/status.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/thread_state.h"
#include "tessera/runtime/transfer.h"

namespace tessera::internal {

absl::StatusOr<std::string> BytesOf(const Tensor& tensor) {
  std::string bytes(tensor.shape().num_elements() * SizeOf(tensor.dtype()), '\0');
  TESSERA_RETURN_IF_ERROR(tensor.CopyToHost(tensor.dtype(), bytes.data(), bytes.size()));
  return bytes;
}

absl::StatusOr<Tensor> CopyThroughHost(const Tensor& value, Device& device,
                                       std::optional<DType> dtype) {
  TESSERA_RETURN_IF_ERROR(value.status());
  if (!device.accepts_ops()) return device.Refusal();
  Tensor copy = value;
  if (DeviceOf(value) != &device) {
    TESSERA_ASSIGN_OR_RETURN(const std::string bytes, BytesOf(value));
    copy = Upload(device, value.dtype(), bytes.data(), value.shape());
  }
  const OnDevice there(&device);
  if (dtype && *dtype != copy.dtype() && kFloatingTypes.contains(copy.dtype()))
    copy = Cast(copy, *dtype);
  TESSERA_RETURN_IF_ERROR(copy.status());
  return copy;
}

}  // namespace tessera::internal
