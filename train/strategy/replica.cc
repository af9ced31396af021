#include "tessera/autodiff/assumptions.h"
#include "tessera/autodiff/variable_state.h"
#include "tessera/ops/ops.h"
#include "tessera/train/strategy/replica_scope.h"

namespace tessera {
namespace {

thread_local const Replica* current = nullptr;
// True if the body being traced selected the current replica itself. The trace then does not depend
// on its caller's replica.
thread_local bool is_chosen_in_trace = false;

// Returns `kProperty` of the current replica. During tracing, this also restricts the trace to
// threads whose replica has the same value of that property.
template <auto kProperty>
auto ReadReplicaProperty() {
  static constexpr char kTopic = 0;
  auto seen = kProperty(current);
  if (internal::this_thread.is_tracing() && !is_chosen_in_trace) {
    internal::Assumptions::Current()->Require(&kTopic,
                                              [seen] { return kProperty(current) == seen; });
  }
  return seen;
}

// Identifies a replica by the address of its generator's state, which no other replica shares. The
// weak pointer prevents that address from being reused.
struct Identity {
  bool operator==(const Identity& other) const { return address == other.address; }

  const void* address = nullptr;
  std::weak_ptr<internal::VariableState> reserved{};
};

Identity IdentityOf(const Replica* replica) {
  if (replica == nullptr) return {};
  const internal::VariableRef& key = internal::StateOf(replica->random.key());
  return {key.get(), key};
}

int IndexOf(const Replica* replica) { return replica == nullptr ? 0 : replica->index; }

std::optional<DType> MixedTypeOf(const Replica* replica) {
  return replica == nullptr ? std::nullopt : replica->precision.mixed;
}

}  // namespace

const Replica* CurrentReplica() {
  if (internal::this_thread.is_tracing()) ReadReplicaProperty<IdentityOf>();
  return current;
}

Tensor Autocast(const Tensor& x) {
  if (!kFloatingTypes.contains(x.dtype())) return x;
  const DType dtype = ReadReplicaProperty<MixedTypeOf>().value_or(x.dtype());
  return dtype == x.dtype() ? x : Cast(x, dtype);
}

namespace internal {

int CurrentReplicaIndex() { return ReadReplicaProperty<IndexOf>(); }

ReplicaScope::ReplicaScope(Context& context, const Replica& replica)
    : device_(context, replica.device),
      outer_(std::exchange(current, &replica)),
      outer_is_chosen_in_trace_(std::exchange(is_chosen_in_trace, this_thread.is_tracing())) {}

ReplicaScope::~ReplicaScope() {
  current = outer_;
  is_chosen_in_trace = outer_is_chosen_in_trace_;
}

// SplitMix64's mixing function.
uint64_t DeriveSeed(uint64_t seed, uint64_t purpose) {
  uint64_t z = seed + (purpose + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

}  // namespace internal
}  // namespace tessera
