#pragma once

#include <memory>

#include "absl/container/inlined_vector.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// The late errors of several tensors, for work that must take effect only if all of them are good.
// See Note [Late errors].
class LateErrorWatch {
 public:
  // `tensor` must be issued.
  void Add(const Tensor& tensor);
  // Says that work on `device` is going to depend on the outcome.
  void AddDevice(Device* device);
  // A kernel can check only the launches that precede it on its own stream. So if more than one
  // device is involved, this waits for all of the devices, after which no slot is open.
  void AwaitUnlessOnOneDevice();

  const FaultSet& faults() const { return faults_; }

 private:
  FaultSet faults_;
  absl::InlinedVector<DeviceRef, 1> devices_;
};

}  // namespace tessera::internal
