#include "tessera/embed/capi/handles.h"
#include "tessera/embed/guest_scope.h"
#include "tessera/embed/interchange.h"

namespace tessera::capi {
namespace {

// The members are destroyed last first, so inner scopes end before outer ones.
struct OpenScope {
  std::unique_ptr<OpenScope> outer;
  std::unique_ptr<GuestScope> scope;
};

thread_local std::unique_ptr<OpenScope> innermost_scope;

}  // namespace

// A definition inside a namespace does not inherit the visibility that the header gives it.
#pragma GCC visibility push(default)
extern "C" {

tessera_status* tessera_guest_enable() { return Serve(__func__, GuestScope::Enable); }

tessera_status* tessera_guest_enter(tessera_context* context, const char* device) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, device);
    auto scope = std::make_unique<GuestScope>(*context->value, device);
    TESSERA_RETURN_IF_ERROR(scope->status());
    innermost_scope = std::make_unique<OpenScope>(std::move(innermost_scope), std::move(scope));
    return absl::OkStatus();
  });
}

tessera_status* tessera_guest_leave() {
  return Serve(__func__, [] {
    if (innermost_scope == nullptr) {
      return internal::Refused("This thread is in no guest scope. Leave a scope once, on the ",
                               "thread that entered it.");
    }
    innermost_scope = std::move(innermost_scope->outer);
    return absl::OkStatus();
  });
}

tessera_status* tessera_stream_lend(tessera_context* context, const char* device, int32_t extra,
                                    tessera_stream** stream) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, device, stream);
    return Give(
        extra != 0 ? context->value->LendExtraStream(device) : context->value->LendStream(device),
        stream);
  });
}

tessera_status* tessera_stream_get(const tessera_stream* stream, void** cuda_stream,
                                   int32_t* cuda_device) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(stream, cuda_stream, cuda_device);
    *cuda_stream = stream->value.cuda_stream;
    *cuda_device = stream->value.cuda_device;
    return absl::OkStatus();
  });
}

void tessera_stream_free(tessera_stream* stream) { Free(stream); }

tessera_status* tessera_allocator_create(tessera_context* context, const char* device,
                                         tessera_allocator** allocator) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, device, allocator);
    return Give(Allocator::Create(*context->value, device), allocator);
  });
}

void tessera_allocator_free(tessera_allocator* allocator) { Free(allocator); }

tessera_status* tessera_allocate(tessera_allocator* allocator, size_t bytes, void* cuda_stream,
                                 void** memory) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(allocator, memory);
    TESSERA_ASSIGN_OR_RETURN(*memory, allocator->value.Allocate(bytes, cuda_stream));
    return absl::OkStatus();
  });
}

tessera_status* tessera_deallocate(tessera_allocator* allocator, void* memory, void* cuda_stream) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(allocator);
    return allocator->value.Free(memory, cuda_stream);
  });
}

tessera_status* tessera_allocator_get_callbacks(tessera_allocator* allocator,
                                                tessera_allocator_callbacks* callbacks) {
  const auto allocate = [](void* self, size_t bytes, void* cuda_stream) {
    void* memory = nullptr;
    tessera_status_free(
        tessera_allocate(static_cast<tessera_allocator*>(self), bytes, cuda_stream, &memory));
    return memory;
  };
  const auto deallocate = [](void* self, void* memory, void* cuda_stream) {
    tessera_status_free(
        tessera_deallocate(static_cast<tessera_allocator*>(self), memory, cuda_stream));
  };
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(allocator, callbacks);
    return Fill(callbacks, {0, allocator, allocate, deallocate});
  });
}

tessera_status* tessera_tensor_wrap(tessera_context* context, const char* device, int32_t dtype,
                                    const int64_t* dims, size_t rank, void* data,
                                    void (*release)(void*), void* owner, void* cuda_stream,
                                    tessera_tensor** tensor) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, device, tensor);
    TESSERA_ASSIGN_OR_RETURN(const DType type, ToDType(dtype));
    TESSERA_ASSIGN_OR_RETURN(const Shape shape, ToShape(dims, rank));
    const auto release_owner = [release, owner] {
      if (release != nullptr) release(owner);
    };
    return Give(WrapBuffer(*context->value, device, data, type, shape, release_owner, cuda_stream),
                tensor);
  });
}

tessera_status* tessera_tensor_from_dlpack(tessera_context* context, const char* device,
                                           DLManagedTensorVersioned* dlpack, void* cuda_stream,
                                           tessera_tensor** tensor) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, device, dlpack, tensor);
    return Give(FromDlpack(*context->value, device, dlpack, cuda_stream), tensor);
  });
}

tessera_status* tessera_tensor_to_dlpack(const tessera_tensor* tensor, void* cuda_stream,
                                         int32_t read_only, DLManagedTensorVersioned** dlpack) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(tensor, dlpack);
    TESSERA_ASSIGN_OR_RETURN(*dlpack, ToDlpack(tensor->value, {cuda_stream, read_only != 0}));
    return absl::OkStatus();
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace tessera::capi
