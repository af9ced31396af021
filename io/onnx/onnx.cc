#include "tessera/io/onnx.h"

#include <new>

#include "absl/strings/str_join.h"
#include "tessera/base/text_file.h"
#include "tessera/io/onnx/session.h"
#include "tessera/runtime/runtime.h"
#include "tessera/runtime/tensor/failure_scope.h"

namespace tessera {
namespace {

absl::StatusOr<internal::DeviceRef> DeviceOfModel(Context& context, const std::string& name) {
  if (!name.empty()) return internal::FindDevice(context, name);
  const Tensor placed = Constant(context, std::vector<float>());
  TESSERA_RETURN_IF_ERROR(placed.status());
  return internal::FindDevice(context, placed.device());
}

// Gives each of the model's outputs. If the call fails, they all share one failure.
std::vector<Tensor> CallModel(internal::onnx::Session& session, const OnnxModel::Tensors& inputs) {
  const size_t count = session.outputs().size();
  for (const auto& [name, input] : inputs) {
    // As through any op, the first cause passes unchanged, however often outputs are fed back.
    if (!input.is_null() && internal::IsFailed(input)) return std::vector<Tensor>(count, input);
  }
  internal::FailureScope inner_failures;
  absl::StatusOr<std::vector<Tensor>> results = session.Run(inputs);
  if (results.ok()) return *std::move(results);
  inner_failures.MarkAllRead();
  const absl::Status status = internal::At("OnnxModel", results.status());
  return std::vector<Tensor>(count, internal::FailedTensor(&session.device(), status));
}

}  // namespace

std::string OnnxValueInfo::ToString() const {
  const auto format = [](std::string* out, const Axis& axis) {
    if (axis.size >= 0) return absl::StrAppend(out, axis.size);
    out->append(axis.name.empty() ? "?" : axis.name);
  };
  return absl::StrCat(name, ": ", DTypeName(dtype), "[",
                      shape ? absl::StrJoin(*shape, ",", format) : "...", "]");
}

absl::StatusOr<OnnxModel> OnnxModel::Load(Context& context, const std::string& path,
                                          const OnnxOptions& options) {
  std::optional<DType> narrow = options.dtype;
  if (narrow == DType::kFloat32) narrow.reset();
  if (narrow && !internal::IsHalf(*narrow)) {
    return internal::Invalid(
        "A model cannot be converted to that dtype. Give float16 or bfloat16.");
  }
  TESSERA_ASSIGN_OR_RETURN(internal::DeviceRef device, DeviceOfModel(context, options.device));
  try {
    auto session =
        internal::onnx::Session::Load(internal::UserPath(path), std::move(device), narrow);
    if (!session.ok()) return internal::At(path, session.status());
    return OnnxModel(*std::move(session));
  } catch (const std::bad_alloc&) {
    return internal::Exhausted(path, ": its graph does not fit in host memory. Check that it is ",
                               "the right file, or raise the process's limit.");
  }
}

const std::vector<OnnxValueInfo>& OnnxModel::inputs() const { return session_->inputs(); }

const std::vector<OnnxValueInfo>& OnnxModel::outputs() const { return session_->outputs(); }

std::string_view OnnxModel::device() const { return session_->device().name(); }

OnnxModel::Tensors OnnxModel::operator()(const Tensors& inputs) const {
  std::vector<Tensor> results = CallModel(*session_, inputs);
  Tensors named;
  for (size_t i = 0; i < outputs().size(); ++i) named[outputs()[i].name] = std::move(results[i]);
  return named;
}

}  // namespace tessera
