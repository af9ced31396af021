// DLPack capsules, both versioned and legacy. tessera/dlpack.py implements the protocol on top.
#include <dlpack/dlpack.h>

#include "tessera/embed/python/binding/calls.h"

namespace tessera::python {
namespace {

template <typename Managed>
constexpr const char* kCapsuleName = "dltensor";
template <>
constexpr const char* kCapsuleName<DLManagedTensorVersioned> = "dltensor_versioned";

// A consumer renames the capsule as it takes the tensor over.
template <typename Managed>
nb::object NewCapsule(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
    unused->deleter(unused);
  }));
}

// Wraps a versioned managed tensor as a legacy one, or the reverse.
template <typename To, typename From>
std::unique_ptr<To> Adapted(From* from) {
  auto to = std::make_unique<To>();
  to->dl_tensor = from->dl_tensor;
  to->manager_ctx = from;
  to->deleter = [](To* self) {
    const std::unique_ptr<To> owned(self);
    auto* const inner = static_cast<From*>(self->manager_ctx);
    if (inner->deleter != nullptr) inner->deleter(inner);
  };
  return to;
}

DLManagedTensorVersioned* Export(const Tensor& tensor, const DlpackOptions& options) {
  // ToDlpack waits for a collective's peers, so a trial export does that wait where Ctrl-C can
  // interrupt it. AwaitValue would also wait for kernels, which an export does not need.
  if (!tensor.IsReady()) {
    WaitInterruptibly([tensor] {
      const absl::StatusOr<DLManagedTensorVersioned*> trial = ToDlpack(tensor, {});
      if (trial.ok()) (*trial)->deleter(*trial);
      return trial.status();
    });
  }
  return Call([&] { return ToDlpack(tensor, options); });
}

nb::object ToCapsule(const Tensor& tensor, uintptr_t stream, bool versioned, bool is_copy,
                     bool read_only) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): DLPack passes a stream as a number.
  DLManagedTensorVersioned* managed = Export(tensor, {reinterpret_cast<void*>(stream), read_only});
  if (is_copy) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return versioned ? NewCapsule(managed) : NewCapsule(Adapted<DLManagedTensor>(managed).release());
}

// On failure, the capsule remains unused and still owns its tensor.
Tensor FromCapsule(const ContextHandle& handle, std::string_view device, nb::handle given) {
  PyObject* const capsule = given.ptr();
  const auto import = [&](DLManagedTensorVersioned* managed) {
    return Call([&] { return FromDlpack(*handle.context, device, managed); });
  };
  if (const char* name = kCapsuleName<DLManagedTensorVersioned>; PyCapsule_IsValid(capsule, name)) {
    Tensor tensor =
        import(static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, name)));
    PyCapsule_SetName(capsule, "used_dltensor_versioned");
    return tensor;
  }
  if (PyCapsule_IsValid(capsule, kCapsuleName<DLManagedTensor>) == 0) {
    throw nb::type_error("This is no DLPack capsule, or it has been used. Export the array again.");
  }
  auto adapted = Adapted<DLManagedTensorVersioned>(
      static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName<DLManagedTensor>)));
  adapted->version = {DLPACK_MAJOR_VERSION, 0};
  Tensor tensor = import(adapted.get());
  std::ignore = adapted.release();
  PyCapsule_SetName(capsule, "used_dltensor");
  return tensor;
}

}  // namespace

void BindDlpack(nb::module_& module) {
  module.def("to_capsule", ToCapsule);
  module.def("from_capsule", FromCapsule);
  module.def("dlpack_device", [](const Tensor& tensor) {
    DLManagedTensorVersioned* const managed = Export(tensor, {});
    const DLDevice place = managed->dl_tensor.device;
    managed->deleter(managed);
    return std::pair(static_cast<int>(place.device_type), place.device_id);
  });
}

}  // namespace tessera::python
