// How a call from Python reaches tessera: without the GIL, and with failures as exceptions.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/detail/nb_list.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "tessera/tessera.h"

template <>
struct nanobind::detail::type_caster<tessera::Ints> : list_caster<tessera::Ints, int64_t> {};

namespace tessera::python {

namespace nb = nanobind;

// Shared between Python's Context and any interrupted waits that are still running.
using SharedContext = std::shared_ptr<Context>;
struct ContextHandle {
  ~ContextHandle();

  SharedContext context;
};

// A C++ exception that is translated into one of the classes of tessera.errors.
struct Failure {
  absl::Status status;
};
void RegisterFailures();

// Releases the GIL. Every call into tessera needs this, because it may wait for a thread that takes
// the GIL to release a borrowed array.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* const state_;
};

inline void Checked(const absl::Status& status) {
  if (!status.ok()) throw Failure{status};
}
inline Tensor Checked(Tensor tensor) {
  Checked(tensor.status());
  return tensor;
}
inline std::vector<Tensor> Checked(std::vector<Tensor> tensors) {
  for (const Tensor& tensor : tensors) Checked(tensor.status());
  return tensors;
}
template <typename T>
T Checked(absl::StatusOr<T> result) {
  Checked(result.status());
  return *std::move(result);
}

template <typename Body>
auto Call(const Body& body) {
  const WithoutGil released;
  return Checked(body());
}

template <typename Result, typename... Arguments>
auto Wrapped(Result (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    return Call([&] { return function(std::forward<Arguments>(arguments)...); });
  };
}

// Runs `wait` on a thread of its own, so that Ctrl-C can end the caller's wait for it.
void WaitInterruptibly(std::function<absl::Status()> wait);
// Waits until the tensor has its value or has failed. Ctrl-C interrupts the wait.
void AwaitValue(const Tensor& tensor);

// A scope or a tape, which must end on the thread where it began. Python may end one on another
// thread, as when a generator is garbage-collected. The end is then deferred until the owning
// thread's next call into tessera.
class ThreadBound {
 public:
  // `end` is called once: after End, or else as the thread exits.
  explicit ThreadBound(std::function<void()> end);
  ~ThreadBound() { End(); }
  ThreadBound(const ThreadBound&) = delete;
  ThreadBound& operator=(const ThreadBound&) = delete;

  void End();
  bool is_open_elsewhere() const;

  struct State;

 private:
  const std::shared_ptr<State> state_;
};

void BindContexts(nb::module_& module);
void BindTensors(nb::module_& module);
void BindOps(nb::module_& module);
void BindAutodiff(nb::module_& module);
void BindCollectives(nb::module_& module);
void BindFiles(nb::module_& module);
void BindDlpack(nb::module_& module);

}  // namespace tessera::python
