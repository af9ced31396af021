#include "tessera/io/onnx/session.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tessera/base/suggest.h"
#include "tessera/io/onnx/importer.h"
#include "tessera/io/onnx/interpreter.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/runtime.h"

namespace tessera::internal::onnx {
namespace {

constexpr size_t kMaxSignatures = 16;
constexpr int64_t kMaxTracesInARow = 3;
// The memory limit of the folding device. A step that needs more runs on the model's device.
constexpr int64_t kFoldingBytes = int64_t{4} << 20;

std::vector<OnnxValueInfo> AfterConversion(std::vector<OnnxValueInfo> infos,
                                           std::optional<DType> narrow) {
  for (OnnxValueInfo& info : infos) {
    if (narrow && info.dtype == DType::kFloat32) info.dtype = *narrow;
  }
  return infos;
}

bool HasShapeOf(const Tensor& tensor, const OnnxValueInfo& info) {
  return !info.shape || std::ranges::equal(*info.shape, tensor.shape().dims(),
                                           [](const OnnxValueInfo::Axis& axis, int64_t size) {
                                             return axis.size < 0 || axis.size == size;
                                           });
}

std::string SignatureOf(const std::vector<Tensor>& inputs) {
  std::string signature;
  for (const Tensor& input : inputs) {
    absl::StrAppend(&signature, DTypeName(input.dtype()), input.shape().ToString());
  }
  return signature;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Load(const std::string& path, DeviceRef device,
                                                       std::optional<DType> narrow) {
  if (!device->accepts_ops()) return device->Refusal();
  TESSERA_ASSIGN_OR_RETURN(Program program, Import(path, *device, narrow));
  auto session = std::make_shared<Session>(std::move(program), std::move(device), narrow);
  TESSERA_RETURN_IF_ERROR(session->StartHost());
  return session;
}

Session::Session(Program program, DeviceRef device, std::optional<DType> narrow)
    : program_(std::move(program)),
      device_(std::move(device)),
      narrow_(narrow),
      inputs_(AfterConversion(program_.inputs, narrow)),
      outputs_(AfterConversion(program_.outputs, narrow)),
      host_context_({{MakeEmulatedPlatform({})}}),
      replay_([this](const Tensors& inputs) { return Trace(inputs); }, kMaxSignatures) {}

absl::Status Session::StartHost() {
  const VirtualDevice slice = {.memory_limit = kFoldingBytes};
  TESSERA_RETURN_IF_ERROR(host_context_.Configure(
      Config{.devices = {{.name = "CPU:0", .virtual_devices = {slice}}}, .intra_op_threads = 1}));
  TESSERA_ASSIGN_OR_RETURN(host_, FindDevice(host_context_, "CPU:0"));
  return absl::OkStatus();
}

absl::StatusOr<Session::Tensors> Session::CheckInputs(const OnnxModel::Tensors& given) const {
  const auto expected = [&] {
    return absl::StrJoin(inputs_, ", ", [](std::string* out, const OnnxValueInfo& info) {
      out->append(info.ToString());
    });
  };
  for (const auto& [name, tensor] : given) {
    if (std::ranges::count(inputs_, name, &OnnxValueInfo::name) > 0) continue;
    return Invalid("the model has no input ", Quoted(name), ". Give ",
                   inputs_.empty() ? "none" : expected(), ".");
  }
  Tensors inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const OnnxValueInfo& info = inputs_[i];
    const auto found = given.find(info.name);
    if (found == given.end()) {
      return Invalid("the input ", Quoted(info.name), " is missing. Give ", expected(), ".");
    }
    // Identity is an op, so it checks the tensor's context, and copies the tensor to the model's
    // device if the device policy allows that.
    const Tensor input = Identity(found->second);
    if (IsFailed(input)) return At(absl::StrCat("the input ", Quoted(info.name)), input.status());
    const bool has_dtype = input.dtype() == info.dtype || input.dtype() == program_.inputs[i].dtype;
    if (!has_dtype || !HasShapeOf(input, info)) {
      return Invalid("the input ", Quoted(info.name), " is ", DTypeName(input.dtype()),
                     input.shape().ToString(), ". Give ", info.ToString(), ".");
    }
    inputs.push_back(input);
  }
  return inputs;
}

absl::StatusOr<Session::Tensors> Session::Run(const OnnxModel::Tensors& given) {
  const OnDevice on_its_device(device_.get());
  TESSERA_ASSIGN_OR_RETURN(const Tensors inputs, CheckInputs(given));
  const std::string signature = SignatureOf(inputs);
  absl::Status replayed;
  // If the caller is tracing or has a tape, interpret the model so that each op is recorded.
  if (this_thread.recorder == nullptr && ShouldReplay(signature)) {
    Tensors outputs = replay_(inputs);
    const auto failed = std::ranges::find_if(outputs, IsFailed);
    if (failed == outputs.end()) return outputs;
    // Fall back to the interpreter. Its error names the node that fails, and it may succeed where
    // there was no room for the compiled graph's whole memory plan.
    replayed = failed->status();
  }
  Interpreter interpreter(program_, *device_, *host_, narrow_);
  TESSERA_ASSIGN_OR_RETURN(Tensors outputs, interpreter.Run(inputs));
  if (interpreter.has_read_the_device()) {
    NoteUntraceable(signature);
  } else if (!absl::IsResourceExhausted(replayed)) {
    // The model itself is sound, so any failure was the compiler's, and must not go unnoticed.
    TESSERA_RETURN_IF_ERROR(replayed);
  }
  return outputs;
}

Session::Tensors Session::Trace(const Tensors& inputs) const {
  absl::StatusOr<Tensors> outputs = Interpreter(program_, *device_, *host_, narrow_).Run(inputs);
  if (outputs.ok()) return *std::move(outputs);
  // Run will interpret the call next and report any error from that. So this failure is not
  // registered with the device, and Sync does not report it.
  const auto failure = std::make_shared<Failure>(outputs.status());
  return Tensors(outputs_.size(), FailedTensor(device_.get(), failure));
}

bool Session::ShouldReplay(const std::string& signature) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(known_, signature, &KnownCall::signature);
  if (found == known_.end()) {
    known_.push_front({signature});
    if (known_.size() > kMaxSignatures) known_.pop_back();
    return ++new_in_a_row_ <= kMaxTracesInARow;
  }
  known_.splice(known_.begin(), known_, found);
  new_in_a_row_ = 0;
  return found->is_traceable;
}

void Session::NoteUntraceable(const std::string& signature) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(known_, signature, &KnownCall::signature);
  if (found != known_.end()) found->is_traceable = false;
}

}  // namespace tessera::internal::onnx
