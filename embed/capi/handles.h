// What the C ABI's handles hold, and how its functions check their arguments.
#pragma once

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>

#include "absl/functional/function_ref.h"
#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/capi/tessera.h"
#include "tessera/embed/allocator.h"
#include "tessera/embed/faults.h"
#include "tessera/embed/profiler.h"
#include "tessera/io/onnx.h"
#include "tessera/runtime/attrs.h"
#include "tessera/runtime/tensor.h"

namespace tessera::capi {

// The tag detects a handle of the wrong type, which a caller from another language can pass.
template <uint64_t kKind, typename Value>
struct Handle {
  static constexpr uint64_t kTag = 0x7E55'E7A0'0000'0000 + kKind;

  Handle(Value held) : value(std::move(held)) {}

  const uint64_t tag = kTag;
  Value value;
};

template <typename T>
bool IsValidArgument(T* argument) {
  if constexpr (requires { T::kTag; }) {
    return argument != nullptr && argument->tag == T::kTag;
  } else {
    return argument != nullptr;
  }
}

absl::Status MissingArgument(std::string_view names, size_t position);

// Fails for the first argument that is not valid. `names` has their names, separated by commas.
template <typename... Arguments>
absl::Status CheckArguments(std::string_view names, Arguments*... arguments) {
  size_t position = 0;
  return (... && (IsValidArgument(arguments) && ++position > 0)) ? absl::OkStatus()
                                                                 : MissingArgument(names, position);
}
#define TESSERA_REQUIRE(...) \
  TESSERA_RETURN_IF_ERROR(::tessera::capi::CheckArguments(#__VA_ARGS__, __VA_ARGS__))

// Runs the body of a C function, and converts its error or exception into a tessera_status. Returns
// null on success.
tessera_status* Serve(const char* function, absl::FunctionRef<absl::Status()> body);

// Stores a new handle for `value` in the caller's output argument, or returns the value's error.
template <typename T, typename Value>
absl::Status Give(absl::StatusOr<Value> value, T** handle) {
  TESSERA_RETURN_IF_ERROR(value.status());
  *handle = new T{{*std::move(value)}};
  return absl::OkStatus();
}
absl::Status Give(const Tensor& tensor, tessera_tensor** handle);
absl::Status CopyTextToCaller(const std::string& text, char** out);

template <typename T>
void Free(T* handle) {
  if (IsValidArgument(handle)) delete handle;
}

// Checks a struct's leading `size` field. A struct from a newer header is longer. As an input, it
// is accepted if the fields that this version does not know are zero. No struct has grown yet; when
// one does, its original size must still be accepted.
absl::Status CheckSize(const void* given, size_t known, bool is_input);
template <typename Struct>
absl::Status CheckOptions(const Struct* options) {
  return CheckSize(options, sizeof(Struct), true);
}
template <typename Struct>
absl::Status Fill(Struct* out, Struct filled) {
  TESSERA_RETURN_IF_ERROR(CheckSize(out, sizeof(Struct), false));
  filled.size = out->size;
  *out = filled;
  return absl::OkStatus();
}

absl::StatusOr<DType> ToDType(int32_t dtype);
absl::StatusOr<Shape> ToShape(const int64_t* dims, size_t rank);

struct OnnxHandle {
  struct Axes {
    std::vector<int64_t> sizes;
    std::vector<const char*> names;
  };

  OnnxModel model;
  std::vector<Axes> inputs{};
  std::vector<Axes> outputs{};
};

}  // namespace tessera::capi

struct tessera_status : tessera::capi::Handle<1, absl::Status> {
  const std::string message{value.message()};
};
struct tessera_context : tessera::capi::Handle<2, std::unique_ptr<tessera::Context>> {
  tessera::internal::ForkSafeMutex mutex{};
  std::set<std::string> strings{};  // Strings that the caller has been given pointers to.
};
struct tessera_tensor : tessera::capi::Handle<3, tessera::Tensor> {};
struct tessera_attrs : tessera::capi::Handle<4, tessera::Attrs> {};
struct tessera_stream : tessera::capi::Handle<5, tessera::StreamLoan> {};
struct tessera_allocator : tessera::capi::Handle<6, tessera::Allocator> {};
struct tessera_fault : tessera::capi::Handle<7, std::unique_ptr<tessera::FaultInjection>> {};
struct tessera_profiler : tessera::capi::Handle<8, std::unique_ptr<tessera::Profiler>> {};
struct tessera_onnx_model : tessera::capi::Handle<12, tessera::capi::OnnxHandle> {};
