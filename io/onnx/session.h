#pragma once

#include <list>

#include "tessera/autodiff/function.h"
#include "tessera/base/fork.h"
#include "tessera/io/onnx/program.h"
#include "tessera/runtime/context.h"

namespace tessera::internal::onnx {

// What an OnnxModel holds. A call with new shapes is traced, and from then on replayed. But where
// call after call has new shapes, as with a growing cache, those are interpreted until they return.
class Session {
 public:
  static absl::StatusOr<std::shared_ptr<Session>> Load(const std::string& path, DeviceRef device,
                                                       std::optional<DType> narrow);
  Session(Program program, DeviceRef device, std::optional<DType> narrow);

  const std::vector<OnnxValueInfo>& inputs() const { return inputs_; }
  const std::vector<OnnxValueInfo>& outputs() const { return outputs_; }
  Device& device() const { return *device_; }

  // In the order of outputs().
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
  // It then counts as the most recent call.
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
