#include "tessera/embed/interchange.h"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/runtime/runtime.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera {
namespace internal {
namespace {

constexpr DLDataTypeCode kTypeCodes[] = {TESSERA_DTYPE_TABLE(TESSERA_DTYPE_DLPACK)};

class BorrowedBuffer final : public ExternalBuffer {
 public:
  BorrowedBuffer(void* memory, Device& device, std::function<void()> release)
      : ExternalBuffer(memory), device_(device), release_(std::move(release)) {}

  ~BorrowedBuffer() override {
    if (!release_ || device_.forked()) return;
    if (device_.stream().IsIdle()) {
      release_();
      return;
    }
    device_.callbacks().Post([used = device_.stream().Record(), release = std::move(release_)] {
      if (used.ok()) (*used)->Wait().IgnoreError();
      release();
    });
  }

 private:
  Device& device_;  // The buffer's tensor keeps the device alive.
  std::function<void()> release_;
};

struct Exported {
  ~Exported() {
    Device& device = *DeviceOf(tensor);
    if (!device.forked()) device.WaitForGuest(cuda_stream).IgnoreError();
  }

  Tensor tensor;
  void* cuda_stream;
  int64_t dims[Shape::kMaxRank] = {};
  int64_t strides[Shape::kMaxRank] = {};
  DLManagedTensorVersioned managed = {};
};

DLDevice PlaceOf(Device& device) {
  const MemorySpace& memory = device.properties().memory;
  return memory.is_host() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, memory.ordinal};
}

absl::Status CheckPlace(DLDevice given, Device& device) {
  const DLDevice own = PlaceOf(device);
  const bool on_host = given.device_type == kDLCPU || given.device_type == kDLCUDAHost;
  const bool on_card = given.device_type == kDLCUDA || given.device_type == kDLCUDAManaged;
  if (own.device_type == kDLCPU ? on_host : on_card && given.device_id == own.device_id)
    return absl::OkStatus();
  return Invalid("it is on ",
                 on_host ? "the host"
                         : absl::StrCat(on_card ? "CUDA device " : "DLPack device type ",
                                        on_card ? given.device_id : given.device_type),
                 ", but ", device.title(),
                 " is not. Name a device where it is, and copy it with To.");
}

absl::StatusOr<DType> TypeOf(DLDataType given) {
  for (int i = 0; i < kKnownDTypeCount && given.lanes == 1; ++i) {
    if (given.code == kTypeCodes[i] && given.bits == 8 * SizeOf(static_cast<DType>(i)))
      return static_cast<DType>(i);
  }
  return Invalid("its dtype has the code ", +given.code, ", ", +given.bits, " bits and ",
                 given.lanes, " lanes. Convert it to one of ", kEveryType.ToString(), ".");
}

absl::StatusOr<Shape> DenseShapeOf(const DLTensor& given) {
  if (given.ndim < 0 || given.ndim > Shape::kMaxRank ||
      (given.ndim > 0 && given.shape == nullptr)) {
    return Invalid("its shape is null, or its rank is not 0 to ", Shape::kMaxRank, ". Reshape it.");
  }
  const Shape shape(absl::MakeConstSpan(given.shape, given.ndim));
  TESSERA_RETURN_IF_ERROR(shape.status());
  for (int axis = 0; given.strides != nullptr && shape.num_elements() > 0 && axis < shape.rank();
       ++axis) {
    if (shape[axis] == 1 || given.strides[axis] == shape.Product(axis + 1, shape.rank())) continue;
    return Invalid("it is not dense and row-major. Make it contiguous first.");
  }
  return shape;
}

absl::StatusOr<Tensor> Wrap(Device& device, void* data, DType dtype, const Shape& shape,
                            std::function<void()> release, void* cuda_stream) {
  TESSERA_RETURN_IF_ERROR(device.CheckHasPointers());
  TESSERA_RETURN_IF_ERROR(shape.status());
  if (!IsKnown(dtype))
    return Invalid("its dtype is unknown. Use one of ", kEveryType.ToString(), ".");
  if (shape.num_elements() > 0 &&
      (data == nullptr || reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) != 0)) {
    return Invalid("its address is null, or not aligned for ", DTypeName(dtype),
                   ". Copy it to an aligned array.");
  }
  TESSERA_RETURN_IF_ERROR(device.WaitForGuest(cuda_stream));
  Tensor tensor = NewTensor(&device, dtype, shape);
  void* memory = shape.num_elements() > 0 ? data : nullptr;
  BindBuffer(tensor, BufferRef(new BorrowedBuffer(memory, device, std::move(release))));
  return tensor;
}

absl::StatusOr<Tensor> Import(Device& device, DLManagedTensorVersioned* managed,
                              void* cuda_stream) {
  TESSERA_RETURN_IF_ERROR(device.CheckHasPointers());
  if (managed == nullptr) return Invalid("it is null. Pass a DLManagedTensorVersioned.");
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    return Invalid("it is of DLPack ", managed->version.major, ". Ask its producer for version 1.");
  }
  const DLTensor& given = managed->dl_tensor;
  TESSERA_RETURN_IF_ERROR(CheckPlace(given.device, device));
  TESSERA_ASSIGN_OR_RETURN(const DType dtype, TypeOf(given.dtype));
  TESSERA_ASSIGN_OR_RETURN(const Shape shape, DenseShapeOf(given));
  const auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  return Wrap(device,
              given.data == nullptr ? nullptr : static_cast<char*>(given.data) + given.byte_offset,
              dtype, shape, release, cuda_stream);
}

}  // namespace
}  // namespace internal

absl::StatusOr<Tensor> WrapBuffer(Context& context, std::string_view device, void* data,
                                  DType dtype, const Shape& shape, std::function<void()> release,
                                  void* cuda_stream) {
  TESSERA_ASSIGN_OR_RETURN(const internal::DeviceRef found, internal::FindDevice(context, device));
  return internal::At("Cannot wrap the buffer",
                      internal::Wrap(*found, data, dtype, shape, std::move(release), cuda_stream));
}

absl::StatusOr<Tensor> FromDlpack(Context& context, std::string_view device,
                                  DLManagedTensorVersioned* tensor, void* cuda_stream) {
  TESSERA_ASSIGN_OR_RETURN(const internal::DeviceRef found, internal::FindDevice(context, device));
  return internal::At("Cannot import the DLPack tensor",
                      internal::Import(*found, tensor, cuda_stream));
}

absl::StatusOr<DLManagedTensorVersioned*> ToDlpack(const Tensor& tensor,
                                                   const DlpackOptions& options) {
  TESSERA_RETURN_IF_ERROR(tensor.status());
  const TensorView& view = internal::ViewOf(tensor);
  internal::Device& device = *internal::DeviceOf(tensor);
  TESSERA_RETURN_IF_ERROR(internal::At("Cannot export the tensor", device.CheckHasPointers()));
  internal::WaitUntilResolved(tensor);
  // A consumer on a card is ordered by its stream, so the host normally need not wait. But a late
  // error could not be reported to the consumer, so wait if the tensor may still have one.
  if (device.properties().memory.is_host() || !internal::IsIssued(tensor) ||
      !internal::FaultsOf(tensor).OpenSlots().empty()) {
    TESSERA_RETURN_IF_ERROR(tensor.Wait());
  }
  TESSERA_RETURN_IF_ERROR(tensor.status());
  TESSERA_RETURN_IF_ERROR(device.MakeGuestWait(options.cuda_stream));

  auto* exported = new internal::Exported{tensor, options.cuda_stream};
  const Shape& shape = tensor.shape();
  std::ranges::copy(shape.dims(), exported->dims);
  for (int axis = 0; axis < shape.rank(); ++axis)
    exported->strides[axis] = shape.Product(axis + 1, shape.rank());
  const DLDataType type = {static_cast<uint8_t>(internal::kTypeCodes[static_cast<int>(view.dtype)]),
                           static_cast<uint8_t>(8 * SizeOf(view.dtype)), 1};
  exported->managed = {.version = {DLPACK_MAJOR_VERSION, 0},
                       .manager_ctx = exported,
                       .deleter =
                           [](DLManagedTensorVersioned* self) {
                             delete static_cast<internal::Exported*>(self->manager_ctx);
                           },
                       .flags = options.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
                       .dl_tensor = {view.data, internal::PlaceOf(device), shape.rank(), type,
                                     exported->dims, exported->strides, 0}};
  return &exported->managed;
}

}  // namespace tessera
