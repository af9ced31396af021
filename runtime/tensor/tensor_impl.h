// What a Tensor points to. Only runtime/ and the elementwise fast path may include this; all other
// code uses tensor_state.h.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "tessera/base/recycled.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// A dtype, a shape, a shared buffer and an offset into it. TensorView::data is the buffer's address
// plus the offset.
struct TensorImpl final : TensorView, Recycled<TensorImpl> {
  // Fields that few tensors need, allocated on demand. The mutex of the device's PendingTensors
  // guards them until the tensor has failed, after which they do not change.
  struct Rare {
    std::shared_ptr<Failure> failure;
    std::vector<absl::AnyInvocable<void()>> waiters;
    std::shared_ptr<Event> computed;
  };

  TensorImpl(Device* on, DType of, const Shape& with)
      : TensorView{.shape = with, .dtype = of}, device(on) {}

  TensorState state() const { return state_.load(std::memory_order_acquire); }

  // The alignment keeps this counter out of TensorView's tail padding, which a copy of the view
  // reads while other threads may be changing the count.
  alignas(8) std::atomic<int32_t> references = 1;
  std::atomic<int32_t> cached_copies = 0;
  std::atomic<TensorState> state_ = TensorState::kIssued;
  FailureStage failure_stage = FailureStage::kRejected;
  DeviceRef device;
  BufferRef buffer;  // Declared after `device`, because the device must outlive the buffer.
  size_t offset = 0;
  FaultSet faults;
  std::unique_ptr<Rare> rare;
  int64_t pending_ticket = 0;
};

inline TensorImpl* ImplOf(const Tensor& tensor) { return StateOf(tensor); }

// Inline forms of NewTensor and AllocateStorage, for hot paths. `source` is the tensor's device, or
// its pool if no instrument is installed.
[[gnu::always_inline]] inline Tensor NewTensorInline(Device* device, DType dtype,
                                                     const Shape& shape) {
  return Access::Make<Tensor>(new TensorImpl(device, dtype, shape));
}

template <typename Source>
[[gnu::always_inline]] inline absl::Status AllocateFrom(Source& source, TensorImpl& tensor,
                                                        std::string_view owner) {
  absl::Status status;
  if (tensor.size() == 0) return status;
  tensor.buffer = source.Allocate(tensor.bytes(), owner, status);
  tensor.data = tensor.buffer.address();
  return status;
}

}  // namespace tessera::internal
