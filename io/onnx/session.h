#pragma once

#include <list>

#include "tessera/autodiff/function.h"
#include "tessera/base/fork.h"
#include "tessera/io/onnx/program.h"
#include "tessera/runtime/context.h"

namespace tessera::internal::onnx {

// The state behind an OnnxModel. A call with new input shapes is traced, and later calls with those
// shapes replay the trace. If several calls in a row have new shapes, as with a growing cache,
// further new shapes are interpreted, and traced only when they occur again.
class Session {
 public:
  static absl::StatusOr<std::shared_ptr<Session>> Load(const std::string& path, DeviceRef device,
                                                       std::optional<DType> narrow);
  Session(Program program, DeviceRef device, std::optional<DType> narrow);

  const std::vector<OnnxValueInfo>& inputs() const { return inputs_; }
  const std::vector<OnnxValueInfo>& outputs() const { return outputs_; }
  Device& device() const { return *device_; }

  // Returns the results in the order of outputs().
  absl::StatusOr<std::vector<Tensor>> Run(const OnnxModel::Tensors& given);

 private:
  using Tensors = std::vector<Tensor>;
  struct KnownCall {
    std::string signature;
    bool is_traceable = true;  // False if a shape within the model depends on the inputs' values.
  };

  absl::Status StartHost();
  absl::StatusOr<Tensors> CheckInputs(const OnnxModel::Tensors& given) const;
  Tensors Trace(const Tensors& inputs) const;
  // Whether to run the call through `replay_`. Also marks the signature as the most recently used.
  bool ShouldReplay(const std::string& signature);
  void NoteUntraceable(const std::string& signature);

  const Program program_;
  const DeviceRef device_;
  const std::optional<DType> narrow_;
  const std::vector<OnnxValueInfo> inputs_;
  const std::vector<OnnxValueInfo> outputs_;
  Context host_context_;
  DeviceRef host_;
  const Function<Tensors(const Tensors&)> replay_;
  ForkSafeMutex mutex_;
  std::list<KnownCall> known_ ABSL_GUARDED_BY(mutex_);  // The most recent first.
  int64_t new_in_a_row_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tessera::internal::onnx
