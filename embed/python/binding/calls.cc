#include "tessera/embed/python/binding/calls.h"

#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

namespace tessera::python {

struct ThreadBound::State {
  std::function<void()> end;
  const std::thread::id thread = std::this_thread::get_id();
  std::atomic<bool> is_over = false;
  std::atomic<bool> has_ended = false;
};

namespace {

// Incremented whenever a thread ends a ThreadBound that belongs to another thread.
std::atomic<uint64_t> cross_thread_ends = 0;
thread_local uint64_t cross_thread_ends_seen = 0;

class OpenOnThread {
 public:
  ~OpenOnThread() { EndAll(true); }

  void Add(std::shared_ptr<ThreadBound::State> state) { states_.push_back(std::move(state)); }
  // Ends the thread's entries, innermost first. Unless `even_if_open`, only those that have had End
  // called.
  void EndAll(bool even_if_open) {
    for (size_t i = states_.size(); i-- > 0;) {
      if (!even_if_open && !states_[i]->is_over) continue;
      const std::shared_ptr<ThreadBound::State> state = states_[i];
      states_.erase(states_.begin() + static_cast<ptrdiff_t>(i));
      std::exchange(state->end, nullptr)();
      state->has_ended = true;
      // `end` may have released an array and so run Python code, which may have ended other
      // entries. So restart the scan.
      i = states_.size();
    }
  }

 private:
  std::vector<std::shared_ptr<ThreadBound::State>> states_;
};
thread_local OpenOnThread open_on_thread;

}  // namespace

void RegisterFailures() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Failure& failure) {
      const std::string_view message = failure.status.message();
      const nb::object error = nb::module_::import_("tessera.errors")
                                   .attr("_from_status")(static_cast<int>(failure.status.code()),
                                                         nb::bytes(message.data(), message.size()));
      PyErr_SetObject(error.type().ptr(), error.ptr());
    }
  });
}

WithoutGil::WithoutGil() : state_(PyEval_SaveThread()) {
  const uint64_t ends = cross_thread_ends.load(std::memory_order_acquire);
  if (ends != 0 && std::exchange(cross_thread_ends_seen, ends) != ends)
    open_on_thread.EndAll(false);
}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // An exiting interpreter ends its daemon threads by unwinding their stacks. That would abort
    // the process in this destructor, so the thread sleeps forever instead.
    while (true) pause();
  }
}

void WaitInterruptibly(std::function<absl::Status()> wait) {
  std::packaged_task<absl::Status()> task(std::move(wait));
  std::future<absl::Status> outcome = task.get_future();
  std::thread(std::move(task)).detach();
  const auto is_done = [&] {
    const WithoutGil released;
    return outcome.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  while (!is_done()) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  Checked(outcome.get());
}

void AwaitValue(const Tensor& tensor) {
  {
    // Poll briefly first, because most waits take less time than starting a thread.
    const WithoutGil released;
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
    while (std::chrono::steady_clock::now() < end) {
      if (tensor.IsReady()) return;
      std::this_thread::yield();
    }
  }
  WaitInterruptibly([tensor] { return tensor.Wait(); });
}

ThreadBound::ThreadBound(std::function<void()> end)
    : state_(std::make_shared<State>(std::move(end))) {
  open_on_thread.Add(state_);
}

void ThreadBound::End() {
  if (state_->is_over.exchange(true) || state_->has_ended) return;
  if (state_->thread == std::this_thread::get_id()) {
    open_on_thread.EndAll(false);
  } else {
    ++cross_thread_ends;
  }
}

bool ThreadBound::is_open_elsewhere() const {
  return !state_->has_ended && state_->thread != std::this_thread::get_id();
}

namespace {

void BindModule(nb::module_& module) {
  // Tensors in a module's globals outlive this module, which is no leak.
  nb::set_leak_warnings(false);
  RegisterFailures();
  module.attr("version") = kVersion;
  nb::class_<ThreadBound>(module, "ThreadBound").def("end", &ThreadBound::End);
  BindTensors(module);
  BindContexts(module);
  BindOps(module);
  BindAutodiff(module);
  BindCollectives(module);
  BindFiles(module);
  BindDlpack(module);
}

}  // namespace
}  // namespace tessera::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is nanobind's.
NB_MODULE(_native, module) { tessera::python::BindModule(module); }
