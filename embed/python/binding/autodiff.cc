#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "tessera/embed/python/binding/calls.h"

namespace tessera::python {
namespace {

using Tensors = std::vector<Tensor>;

GradientTape::Source ToSource(nb::handle value) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  return nb::cast<const Variable&>(value);
}

// A gradient tape that records from its construction until Stop.
class Tape {
 public:
  explicit Tape(bool persistent)
      : tape_(std::make_shared<GradientTape>(persistent ? GradientTape::kPersistent
                                                        : GradientTape::kOnce)),
        recording_([tape = tape_] { tape->Stop(); }) {}

  void Stop() { recording_.End(); }
  void Watch(nb::handle source) {
    const GradientTape::Source watched = ToSource(source);
    const WithoutGil released;
    const std::unique_lock lock = Lock();
    tape_->Watch(watched);
  }
  std::vector<std::optional<Tensor>> Gradient(const Tensor& target, const nb::list& given,
                                              const std::optional<Tensor>& upstream) {
    std::vector<GradientTape::Source> sources;
    for (const nb::handle source : given) sources.push_back(ToSource(source));
    const WithoutGil released;
    const std::unique_lock lock = Lock();
    std::vector<std::optional<Tensor>> gradients;
    for (const Tensor& gradient : tape_->Gradient(target, sources, upstream.value_or(Tensor()))) {
      gradients.push_back(gradient.is_null() ? std::nullopt : std::optional(Checked(gradient)));
    }
    return gradients;
  }

 private:
  std::unique_lock<std::mutex> Lock() {
    if (recording_.is_open_elsewhere()) {
      throw Failure{absl::FailedPreconditionError(
          "The tape is recording on another thread. Use it there, or after its with block.")};
    }
    return std::unique_lock(mutex_);
  }

  const std::shared_ptr<GradientTape> tape_;
  ThreadBound recording_;
  std::mutex mutex_;
};

// The Python side flattens arguments and results into tensors, and identifies each nesting
// structure by a number. So this class holds no Python object, and a slice may drop its traces on
// any thread without the GIL.
class TracedFunction {
 public:
  using Result = std::pair<Tensors, int64_t>;

  explicit TracedFunction(size_t max_traces) : function_(RunBody, max_traces) {}

  Result operator()(nb::handle body, const Tensors& arguments, int64_t structure) const {
    const absl::Cleanup restore = [outer = std::exchange(current_body, body)] {
      current_body = outer;
    };
    const WithoutGil released;
    Result result = function_(arguments, structure);
    result.first = Checked(std::move(result.first));
    return result;
  }
  int64_t trace_count() const { return function_.trace_count(); }

 private:
  static Result RunBody(const Tensors& arguments, int64_t /*structure*/) {
    const nb::gil_scoped_acquire held;
    return nb::cast<Result>(current_body(arguments));
  }

  static inline thread_local nb::handle current_body;
  Function<Result(const Tensors&, int64_t)> function_;
};

}  // namespace

void BindAutodiff(nb::module_& module) {
  nb::class_<Tape>(module, "Tape")
      .def(nb::init<bool>())
      .def("stop", &Tape::Stop)
      .def("watch", &Tape::Watch)
      .def("gradient", &Tape::Gradient, nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<TracedFunction>(module, "Function")
      .def(nb::init<size_t>())
      .def("__call__", &TracedFunction::operator())
      .def("trace_count", &TracedFunction::trace_count);
}

}  // namespace tessera::python
