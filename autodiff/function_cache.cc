// A Function's call: find its trace or make one, and run that.
#include "tessera/internal/function_cache.h"

#include <algorithm>

#include "tessera/autodiff/trace_cache.h"
#include "tessera/autodiff/tracer.h"
#include "tessera/base/fork.h"
#include "tessera/internal/function_visitors.h"
#include "tessera/runtime/execution/placer.h"

namespace tessera::internal {
namespace {

template <typename T>
void AppendBytes(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string SignatureOf(const FlatArguments& arguments) {
  std::string signature = arguments.values;
  AppendBytes(signature, reinterpret_cast<uintptr_t>(DeviceFor({})));
  for (const Variable& variable : arguments.variables) {
    AppendBytes(signature, reinterpret_cast<uintptr_t>(StateOf(variable).get()));
  }
  for (const Tensor& tensor : arguments.tensors) {
    AppendBytes(signature, reinterpret_cast<uintptr_t>(DeviceOf(tensor)));
    AppendBytes(signature, tensor.dtype());
    AppendBytes(signature, tensor.shape().rank());
    for (const int64_t dim : tensor.shape().dims()) AppendBytes(signature, dim);
  }
  return signature;
}

// Whether the caller must run the body directly. Inside another trace, the body's ops become part
// of that trace. With an unusable argument or scope, the body's own ops propagate the failure, also
// to the peers of its collectives.
bool MustBypassTraceCache(const FlatArguments& arguments) {
  const auto is_unusable = [](const Tensor& tensor) {
    if (tensor.is_null() || IsSymbolic(tensor)) return true;
    return DeviceOf(tensor) != nullptr && DeviceOf(tensor)->forked();
  };
  const Scope* scope = this_thread.scope;
  const bool is_bad_scope =
      scope != nullptr && (!scope->error.ok() || (scope->device && scope->device->forked()));
  return this_thread.is_tracing() || is_bad_scope ||
         std::ranges::any_of(arguments.tensors, is_unusable);
}

// `symbols` gets every tensor that the trace has made.
std::unique_ptr<TraceParts> RecordBody(const FlatArguments& arguments, FunctionCache::Body body,
                                       FlatResult& result, std::vector<Tensor>& symbols) {
  Tracer tracer;
  std::vector<Tensor> stand_ins;
  stand_ins.reserve(arguments.tensors.size());
  for (const Tensor& tensor : arguments.tensors) stand_ins.push_back(tracer.AddArgument(tensor));
  FlatResult traced = body(stand_ins);
  if (!traced.refusal.ok()) tracer.Refuse(traced.refusal);
  result.structure = std::move(traced.structure);
  symbols = tracer.Symbols();
  return tracer.Finish(traced.tensors, result.failed);
}

// Whether the body may have read a captured tensor and then overwritten it, as in `x = x + 1`. The
// sign of that is that the app still holds a symbolic tensor with the dtype and shape of one of the
// graph's constants.
bool MayHaveReplacedACapture(const Graph& graph, const std::vector<Tensor>& symbols) {
  return std::ranges::any_of(symbols, [&](const Tensor& symbol) {
    return UncachedCopies(symbol) > 1 && std::ranges::any_of(graph.values, [&](const Value& value) {
             return value.is_constant() && !ViewOf(value.constant).is_host_scalar &&
                    value.dtype == symbol.dtype() && value.shape == symbol.shape();
           });
  });
}

// Returns null if the body has failed, and `result` then says how.
std::unique_ptr<TraceParts> TraceBody(const FlatArguments& arguments, FunctionCache::Body body,
                                      FlatResult& result) {
  std::vector<Tensor> symbols;
  std::unique_ptr<TraceParts> parts = RecordBody(arguments, body, result, symbols);
  // A replay would keep reading the old tensor. Without a replay, the next call traces again, finds
  // the leftover symbolic tensor, and fails with an error.
  if (parts != nullptr && MayHaveReplacedACapture(parts->graph, symbols)) {
    parts->assumptions.ForbidReplay();
  }
  return parts;
}

}  // namespace

bool AreIdentical(const FlatArguments& a, const FlatArguments& b) {
  const auto state_of = [](const Variable& variable) { return StateOf(variable).get(); };
  return a.values == b.values &&
         std::ranges::equal(a.tensors, b.tensors, {}, IdentityOf, IdentityOf) &&
         std::ranges::equal(a.variables, b.variables, {}, state_of, state_of);
}

class FunctionCache::Traces {
 public:
  explicit Traces(size_t capacity) : cache_(std::make_shared<TraceCache>(capacity)) {}

  // Gives a trace and its variables. If the body fails, it gives null and sets `result`.
  std::shared_ptr<const CachedTrace> FindOrTrace(const FlatArguments& arguments, Body body,
                                                 std::vector<VariableRef>& variables,
                                                 FlatResult& result) {
    std::string signature = SignatureOf(arguments);
    if (auto found = Find(signature, variables)) return found;
    const std::lock_guard one_at_a_time(tracing_);
    if (auto found = Find(signature, variables)) return found;

    ++trace_count_;
    const std::unique_ptr<TraceParts> parts = TraceBody(arguments, body, result);
    if (parts == nullptr) return nullptr;
    variables = parts->variables;
    auto made = std::make_shared<CachedTrace>();
    made->signature = std::move(signature);
    made->scope_device = DeviceFor({});
    for (const Variable& variable : arguments.variables) {
      made->variable_arguments.push_back(StateOf(variable));
    }
    made->result_structure = std::move(result.structure);
    made->trace = std::make_unique<Trace>(std::move(*parts));
    if (!made->trace->IsStale()) cache_->Add(made);
    return made;
  }

  // For a call with a failed argument. Tracing the body changes no variable, gives the structure of
  // the result, and finds the collectives whose peers must be told.
  void Fail(const FlatArguments& arguments, Body body, FlatResult& result) {
    const std::lock_guard one_at_a_time(tracing_);
    TraceBody(arguments, body, result);
  }

  int64_t trace_count() const { return trace_count_; }
  void Clear() { cache_->Clear(); }

 private:
  std::shared_ptr<const CachedTrace> Find(const std::string& signature,
                                          std::vector<VariableRef>& variables) {
    std::shared_ptr<const CachedTrace> found = cache_->Find(signature);
    return found != nullptr && found->trace->GetVariables(variables) ? found : nullptr;
  }

  const std::shared_ptr<TraceCache> cache_;
  // Held while the body is traced, so that the body need not be thread-safe and is traced only once
  // for each signature.
  ForkSafeMutex tracing_;
  std::atomic<int64_t> trace_count_ = 0;
};

FunctionCache::FunctionCache(size_t capacity)
    : traces_(std::make_shared<Traces>(std::max<size_t>(capacity, 1))) {}

FunctionCache::~FunctionCache() = default;

std::optional<FlatResult> FunctionCache::Call(FlatArguments arguments, Body body) {
  if (MustBypassTraceCache(arguments)) return std::nullopt;
  FlatResult result;
  if (std::ranges::any_of(arguments.tensors, IsFailed)) {
    traces_->Fail(arguments, body, result);
    return result;
  }
  std::vector<VariableRef> variables;
  const std::shared_ptr<const CachedTrace> cached =
      traces_->FindOrTrace(arguments, body, variables, result);
  if (cached == nullptr) return result;
  if (!cached->trace->IsValidForArguments(arguments.tensors)) return std::nullopt;
  result.structure = cached->result_structure;
  cached->trace->Run(arguments.tensors, variables, result);
  return result;
}

int64_t FunctionCache::trace_count() const { return traces_->trace_count(); }

void FunctionCache::Clear() { traces_->Clear(); }

}  // namespace tessera::internal
