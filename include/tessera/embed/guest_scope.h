#pragma once

#include <memory>
#include <string_view>

#include "absl/status/status.h"

#pragma GCC visibility push(default)
namespace tessera {

class Context;

// While a GuestScope exists, the calling thread's CUDA allocations count against a slice, and its
// launches run on the slice's SMs, whichever library makes them. Streams keep the order that CUDA
// gives them. The memory may outlive the scope and the context, and may be freed from any thread.
//
// Keep the scope on the stack. Scopes nest. While one is open, the slice cannot move to other SMs,
// as when its stream is lent. tessera's own ops are not affected; DeviceScope places those.
class GuestScope {
 public:
  // Loads the library that intercepts calls to the CUDA driver. Call this before anything else in
  // the process uses a GPU or makes a Context, because it fails once the real driver has been
  // loaded.
  static absl::Status Enable();

  // `device` is a label or a name. If the thread cannot be confined to that slice, the scope has no
  // effect, logs the reason, and returns it from status().
  GuestScope(Context& context, std::string_view device);
  ~GuestScope();
  GuestScope(const GuestScope&) = delete;
  GuestScope& operator=(const GuestScope&) = delete;

  const absl::Status& status() const { return status_; }

 private:
  struct State;
  absl::Status Open(Context& context, std::string_view device);

  std::unique_ptr<State> state_;
  absl::Status status_;
};

}  // namespace tessera
#pragma GCC visibility pop
