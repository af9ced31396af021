#include "tessera/runtime/device_scope.h"

#include "tessera/base/status.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera {
namespace internal {

constinit thread_local ThreadState this_thread;

namespace {

absl::Status ResolveScope(Context& context, std::string_view name, Scope& scope) {
  TESSERA_ASSIGN_OR_RETURN(scope.runtime, RuntimeOf(context));
  Runtime& runtime = *scope.runtime;
  TESSERA_ASSIGN_OR_RETURN(const DeviceSpec inner, runtime.ParseName(name));
  DeviceSpec base = Runtime::DefaultSpec();
  if (const Scope* outer = scope.outer; outer != nullptr && outer->runtime == scope.runtime) {
    if (!outer->spec) return outer->error;  // The outer scope's name was invalid.
    base = *outer->spec;
  }
  scope.spec = base.MergedWith(inner);
  absl::StatusOr<DeviceRef> device = runtime.Find(*scope.spec);
  if (absl::IsNotFound(device.status()) && runtime.soft_placement) {
    device = runtime.DefaultDevice(*scope.spec->type);
    scope.fell_back = true;
  }
  TESSERA_ASSIGN_OR_RETURN(scope.keep_alive, device);
  scope.device = scope.keep_alive.get();
  return absl::OkStatus();
}

}  // namespace
}  // namespace internal

DeviceScope::DeviceScope(Context& context, std::string_view name)
    : DeviceScope(context, std::nullopt) {
  scope_->error = internal::ResolveScope(context, name, *scope_);
}

DeviceScope::DeviceScope(Context&, std::nullopt_t) : scope_(std::make_unique<internal::Scope>()) {
  scope_->outer = std::exchange(internal::this_thread.scope, scope_.get());
}

DeviceScope::~DeviceScope() {
  // Scopes on the heap may close out of order.
  for (const internal::Scope** link = &internal::this_thread.scope; *link != nullptr;
       link = &const_cast<internal::Scope*>(*link)->outer) {
    if (*link == scope_.get()) {
      *link = scope_->outer;
      return;
    }
  }
}

absl::StatusOr<std::string> DeviceScope::name() const {
  if (scope_->spec) return scope_->spec->ToString();
  TESSERA_RETURN_IF_ERROR(scope_->error);
  return "";
}

absl::Status DeviceScope::status() const { return scope_->error; }

}  // namespace tessera
