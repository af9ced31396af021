#include "tessera/runtime/execution/transfer.h"

#include <vector>

#include "tessera/base/status.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/placer.h"
#include "tessera/runtime/tensor/tensor_impl.h"

namespace tessera {
namespace internal {
namespace {

constexpr OpDef kConstant = {.name = "Constant", .min_inputs = 0};

constexpr OpTraits kCopyTraits = {.execution = Execution::kTransfer};
constexpr OpDef kCopy = {
    .name = "Copy",
    .dtypes = kEveryType,
    .infer = [](ShapeContext& c) { return c.AddOutput(c.input(0).dtype, c.input(0).shape); },
    .gradient = [](const GradientContext& c) -> Gradients {
      return {CopyTo(c.dy(), *DeviceOf(c.inputs[0]))};
    },
    .traits = &kCopyTraits};

absl::Status TransferWithinPlatform(const TensorImpl& from, TensorImpl& to) {
  Device& source = *from.device;
  Stream& stream = to.device->stream();
  TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> written, source.stream().Record());
  TESSERA_RETURN_IF_ERROR(stream.WaitFor(written));
  TESSERA_RETURN_IF_ERROR(stream.CopyFrom(source.stream(), to.data, from.data, to.bytes()));
  TESSERA_ASSIGN_OR_RETURN(std::shared_ptr<Event> read, stream.Record());
  to.faults = from.faults;
  // A buffer that the app has lent has no pool to guard it. It is released once the source's stream
  // has drained, so that stream must wait for the copy.
  if (from.buffer->pool == nullptr) return source.stream().WaitFor(read);
  source.pool().Guard(from.buffer, std::move(read));
  return absl::OkStatus();
}

absl::Status QueueTransfer(const TensorImpl& from, TensorImpl& to) {
  Device& source = *from.device;
  Stream& stream = to.device->stream();
  if (source.properties().synchronous) return stream.CopyTensorFromHost(to, from.data);
  if (source.type() == to.device->type()) return TransferWithinPlatform(from, to);
  std::vector<char> staging(to.device->properties().synchronous ? 0 : to.bytes());
  void* host = staging.empty() ? to.data : staging.data();
  TESSERA_RETURN_IF_ERROR(source.stream().CopyToHost(host, from.data, to.bytes()));
  TESSERA_RETURN_IF_ERROR(from.faults.Settle());
  return staging.empty() ? absl::OkStatus() : stream.CopyTensorFromHost(to, host);
}

Tensor MakeConstant(Context* context, const HostValues& given, const Shape& shape) {
  const auto& values = StateOf(given);
  DeviceRef by_default;
  const Scope* scope = this_thread.scope;
  if (context != nullptr) {
    const absl::StatusOr<std::shared_ptr<Runtime>> runtime = RuntimeOf(*context);
    if (!runtime.ok()) return FailedTensor(nullptr, runtime.status());
    const bool scoped =
        scope != nullptr && (scope->device != nullptr ? &scope->device->runtime() == runtime->get()
                                                      : scope->runtime == *runtime);
    if (!scoped) by_default = (*runtime)->DefaultDevice();
  }
  const auto [device, failure] = Place(kConstant, {}, by_default.get());
  if (failure != nullptr) return FailedTensor(device, failure);
  absl::Status status = shape.status();
  if (!IsKnown(values.dtype) || (values.count > 0 && !values.data)) {
    status.Update(Invalid("the values are null or have no known dtype. Pass real ones."));
  } else if (shape.num_elements() != static_cast<int64_t>(values.count)) {
    status.Update(Invalid("the shape ", shape.ToString(), " holds ", shape.num_elements(),
                          " values, but ", values.count, " were given. Make the two agree."));
  }
  if (status.ok()) return Upload(*device, values.dtype, values.data, shape);
  return FailedTensor(device, At(DescribeCall(kConstant, {}, device), status));
}

Shape NaturalShape(const HostValues& given) {
  const auto& values = StateOf(given);
  return values.is_scalar ? Shape() : Shape({static_cast<int64_t>(values.count)});
}

}  // namespace

Tensor Upload(Device& device, DType dtype, const void* values, const Shape& shape) {
  Tensor tensor = NewTensor(&device, dtype, shape);
  TensorImpl& impl = *ImplOf(tensor);
  absl::Status status = AllocateStorage(tensor, kConstant.name);
  if (status.ok() && impl.size() > 0) {
    status = device.Perform(Activity::kCopy, "Copy from host",
                            [&] { return device.stream().CopyTensorFromHost(impl, values); });
  }
  return status.ok() ? tensor : FailedTensor(&device, status);
}

absl::StatusOr<std::string> BytesOf(const Tensor& tensor) {
  std::string bytes(tensor.shape().num_elements() * SizeOf(tensor.dtype()), '\0');
  TESSERA_RETURN_IF_ERROR(tensor.CopyToHost(tensor.dtype(), bytes.data(), bytes.size()));
  return bytes;
}

Tensor CopyTo(const Tensor& source, Device& device) {
  if (!source.is_null() && DeviceOf(source) == &device) return source;
  return Run(kCopy, {&source}, NoParams(), {.target = &device});
}

absl::Status Transfer(const Tensor& from, const Tensor& to) {
  const TensorImpl& source = *ImplOf(from);
  TensorImpl& target = *ImplOf(to);
  if (target.size() > 0) {
    return target.device->Perform(Activity::kCopy, "Copy",
                                  [&] { return QueueTransfer(source, target); });
  }
  // An empty tensor queues no copy, so nothing orders the two streams, and the target cannot
  // inherit the source's late errors. Wait for them here instead.
  return source.faults.empty() ? absl::OkStatus() : from.Wait();
}

}  // namespace internal

Tensor Tensor::To(std::string_view device) const {
  if (is_null() || !state_->device || state_->device->forked()) return *this;
  internal::Runtime& runtime = state_->device->runtime();
  const absl::StatusOr<internal::DeviceRef> target = runtime.Find(device);
  if (target.ok()) return internal::CopyTo(*this, **target);
  if (internal::IsFailed(*this)) return *this;
  const std::string call = internal::DescribeCall(internal::kCopy, {this}, nullptr);
  return internal::FailedTensor(nullptr, runtime.failures.Add(internal::At(call, target.status())));
}

HostValues::HostValues(const std::vector<bool>& values)
    : unpacked_(values.begin(), values.end()),
      state_{DType::kBool, unpacked_.data(), values.size(), false} {}

Tensor Constant(const HostValues& values) {
  return internal::MakeConstant(nullptr, values, internal::NaturalShape(values));
}

Tensor Constant(const HostValues& values, const Shape& shape) {
  return internal::MakeConstant(nullptr, values, shape);
}

Tensor Constant(Context& context, const HostValues& values) {
  return internal::MakeConstant(&context, values, internal::NaturalShape(values));
}

Tensor Constant(Context& context, const HostValues& values, const Shape& shape) {
  return internal::MakeConstant(&context, values, shape);
}

}  // namespace tessera
