#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tessera/internal/forward.h"

#pragma GCC visibility push(default)
namespace tessera {

class Context;

// Places this thread's ops on a device until the scope is destroyed. Keep the scope on the stack.
// Opening a scope with a name initializes the context. The constructor never fails: with a bad or
// unknown name, the ops in the scope fail, and status() says why.
class DeviceScope {
 public:
  // `name` is a label, or a whole or partial device name that is merged into the outer scope's.
  DeviceScope(Context& context, std::string_view name);
  // Clears the outer scopes, so that ops run where their operands are.
  DeviceScope(Context& context, std::nullopt_t);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  // The merged name, such as "/job:localhost/replica:0/task:0/device:GPU:0"; empty if cleared.
  // Fails if this scope's name, or an outer scope's, could not be parsed.
  absl::StatusOr<std::string> name() const;
  // The error with which this scope fails its ops, or OK.
  absl::Status status() const;

 private:
  const std::unique_ptr<internal::Scope> scope_;
};

}  // namespace tessera
#pragma GCC visibility pop
