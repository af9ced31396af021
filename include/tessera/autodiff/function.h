#pragma once

#include <functional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tessera/internal/function_visitors.h"

#pragma GCC visibility push(default)
namespace tessera {

template <typename Signature>
class Function;

// A C++ callable that is traced once and then replayed, on one GPU slice as a CUDA graph. A call
// gives what the body would give eagerly, up to rounding, or fails as a whole and changes no
// variable.
//
// The body is traced again when a call has new tensor dtypes, shapes or devices, new values for its
// other arguments, or a new device scope, and when tessera's own state that the body used has
// changed. Only ops and Variable calls are replayed: the app's C++ variables are read and written
// only during tracing. Arguments and results may be nested in containers, tuples, optionals,
// variants and plain structs. Cached memory is dropped when the slice needs it. Calls are
// thread-safe, and copies of a Function share their traces. docs/gradients.md has the rules.
template <typename Result, typename... Arguments>
class Function<Result(Arguments...)> {
 public:
  // Keeps at most `max_traces` traces, and evicts the least recently used.
  explicit Function(std::function<Result(Arguments...)> body, size_t max_traces = 16)
      : body_(std::move(body)), cache_(std::make_shared<internal::FunctionCache>(max_traces)) {}

  // If the call fails, every tensor and status in the result carries the error.
  Result operator()(const std::decay_t<Arguments>&... arguments) const {
    const auto trace = [&](const std::vector<Tensor>& stand_ins) {
      return TraceBody(ArgumentCopies(arguments...), stand_ins);
    };
    std::optional<internal::FlatResult> flat = cache_->Call(internal::Flatten(arguments...), trace);
    if (!flat) {
      ArgumentCopies copies(arguments...);
      return std::apply(body_, copies);
    }
    if constexpr (!std::is_void_v<Result>) {
      auto result = std::any_cast<Result>(std::move(flat->structure));
      internal::ResultBinder binder(*flat);
      internal::WalkNested(result, binder);
      return result;
    }
  }

  // How often the body has been traced.
  int64_t trace_count() const { return cache_->trace_count(); }
  // Evicts every trace, which frees its memory.
  void Clear() const { cache_->Clear(); }

 private:
  using ArgumentCopies = std::tuple<std::decay_t<Arguments>...>;

  internal::FlatResult TraceBody(ArgumentCopies copies,
                                 const std::vector<Tensor>& stand_ins) const {
    internal::ArgumentBinder binder(stand_ins);
    internal::WalkNested(copies, binder);
    internal::FlatResult flat;
    if constexpr (std::is_void_v<Result>) {
      std::apply(body_, copies);
    } else {
      std::remove_const_t<Result> result = std::apply(body_, copies);
      internal::ResultFlattener flattener = {flat.tensors};
      internal::WalkNested(result, flattener);
      flat.structure = std::move(result);
    }
    flat.refusal = binder.CheckSpansAreUnchanged();
    return flat;
  }

  std::function<Result(Arguments...)> body_;
  std::shared_ptr<internal::FunctionCache> cache_;
};

template <typename Callable, typename... Limit>
Function(Callable callable, Limit...)
    -> Function<std::remove_pointer_t<decltype(internal::SignatureOf(std::function(callable)))>>;

}  // namespace tessera
#pragma GCC visibility pop
