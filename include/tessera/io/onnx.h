// Models in the ONNX format. docs/onnx.md lists the operators and the limits.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tessera/runtime/tensor.h"

namespace tessera::internal::onnx {
class Session;
}  // namespace tessera::internal::onnx

#pragma GCC visibility push(default)
namespace tessera {

struct OnnxOptions {
  // A name or a label. By default the current DeviceScope's, else the first GPU, else the first
  // CPU.
  std::string device{};
  // float16 or bfloat16, to take the place of the model's float32.
  std::optional<DType> dtype{};
};

// An input or an output, as the file declares it.
struct OnnxValueInfo {
  struct Axis {
    int64_t size = -1;   // -1 if the axis is dynamic.
    std::string name{};  // Set for some dynamic axes.
  };

  // "input_ids: int64[batch,?,3]"
  std::string ToString() const;

  std::string name{};
  DType dtype = DType::kFloat32;             // After the conversion that OnnxOptions asks for.
  std::optional<std::vector<Axis>> shape{};  // Absent if not even the rank is declared.
};

// A model whose weights are stored in one slice and count against its limit. Copies share the
// weights. Every method is thread-safe.
class OnnxModel {
 public:
  using Tensors = std::map<std::string, Tensor>;

  // Fails with UNIMPLEMENTED, and lists all that is missing, if the model needs something that
  // tessera does not support.
  static absl::StatusOr<OnnxModel> Load(Context& context, const std::string& path,
                                        const OnnxOptions& options = {});

  const std::vector<OnnxValueInfo>& inputs() const;
  const std::vector<OnnxValueInfo>& outputs() const;
  std::string_view device() const;

  // Runs the model and returns every output, on the model's device. Like an op, the call does not
  // wait for the results, and reports an error as failed output tensors. An input that is already
  // on the model's device is not copied.
  Tensors operator()(const Tensors& inputs) const;

 private:
  explicit OnnxModel(std::shared_ptr<internal::onnx::Session> session)
      : session_(std::move(session)) {}

  std::shared_ptr<internal::onnx::Session> session_;
};

}  // namespace tessera
#pragma GCC visibility pop
