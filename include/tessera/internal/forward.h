// The internal types that public classes point to. Not for apps.
#pragma once

namespace tessera::internal {

struct Access;
struct ComputeShares;
struct ContextState;
class Device;
class DeviceBackend;
struct GroupState;
class KernelPlan;
class KernelPlans;
class Loop;
class Restoration;
struct RunState;
struct OpTraits;
struct OptimizerState;
class Params;
struct Scope;
struct ShapeInference;
struct StrategyState;
class Tape;
struct TensorImpl;
class Timeline;
class VariableState;

// Increment and decrement a tensor's reference count.
[[gnu::visibility("default")]] void Retain(TensorImpl* impl);
[[gnu::visibility("default")]] void Release(TensorImpl* impl);

}  // namespace tessera::internal
