// Exchanges tensors with other libraries without copying. A `cuda_stream` is the other library's
// stream, and null means the default stream. It is ignored unless the device is a real GPU.
#pragma once

#include <functional>

#include "tessera/runtime/tensor.h"

struct DLManagedTensorVersioned;  // From dlpack.h, version 1.

#pragma GCC visibility push(default)
namespace tessera {

// Wraps an app's dense, row-major array as a tensor. Ops on the tensor run after the work that is
// on `cuda_stream` now. The array does not count against the slice's limit.
// `release` is called, on any thread, once the tensor is destroyed and no queued work uses the
// array. Nothing may write to the array until then. On an error, `release` is not called and the
// app still owns the array.
absl::StatusOr<Tensor> WrapBuffer(Context& context, std::string_view device, void* data,
                                  DType dtype, const Shape& shape, std::function<void()> release,
                                  void* cuda_stream = nullptr);

// Like WrapBuffer, with the DLPack tensor's deleter as `release`.
absl::StatusOr<Tensor> FromDlpack(Context& context, std::string_view device,
                                  DLManagedTensorVersioned* tensor, void* cuda_stream = nullptr);

struct DlpackOptions {
  // The consumer's stream, which is made to wait for the tensor's value. When the deleter is
  // called, the memory is reused only after the work that is on this stream by then, so the stream
  // must live until that call.
  void* cuda_stream = nullptr;
  // Sets DLPack's read-only flag. Turn this off for a consumer that refuses the flag; the consumer
  // must not write either way.
  bool read_only = true;
};

// The result keeps the tensor alive until the consumer calls its deleter. An emulated GPU's tensor
// is exported as host memory. Blocks while the tensor awaits a collective's peers. Also waits for
// the value if it is in host memory, or if a kernel that it depends on may still report an error.
absl::StatusOr<DLManagedTensorVersioned*> ToDlpack(const Tensor& tensor,
                                                   const DlpackOptions& options = {});

}  // namespace tessera
#pragma GCC visibility pop
