// A program of ops over numbered values, with fixed shapes and devices.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tessera/runtime/execution/op_traits.h"

namespace tessera::internal {

using ValueId = int;
using ValueIds = absl::InlinedVector<ValueId, 4>;
inline constexpr ValueId kNoValue = -1;
inline constexpr int kNeverRead = -1;

// Each value is exactly one of these: an input, a constant, the `before` of a state, or the output
// of one node.
struct Value {
  bool is_constant() const { return !constant.is_null(); }
  // The value's shape and dtype as a view, with a null data pointer.
  TensorView view() const;

  DType dtype = DType::kFloat32;
  Shape shape{};
  DeviceRef device{};
  Tensor constant{};
};

struct Node {
  // Whether the node runs the built-in op of that name, rather than an app's op of the same name.
  bool Is(std::string_view name) const { return op->traits != nullptr && op->name == name; }
  // Whether the node's output shares the storage of its first input.
  bool is_view() const { return TraitsOf(*op).execution == Execution::kView; }
  // Whether the node runs without another device, unlike a transfer or a collective.
  bool is_local() const { return is_view() || TraitsOf(*op).execution == Execution::kKernel; }

  const OpDef* op = nullptr;
  std::shared_ptr<const Params> params{};
  ValueIds inputs{};
  ValueIds outputs{};  // Never empty. The outputs are on the device that runs the op.
};

// A tensor that outlives a run, such as a variable's value. `before` is its value when the run
// starts. `after` is its new value, or kNoValue if the graph only reads it.
struct State {
  bool is_written() const { return after != kNoValue; }

  ValueId before = kNoValue;
  ValueId after = kNoValue;
};

struct Graph {
  ValueId AddValue(Value value);
  Device& DeviceOf(const Node& node) const { return *values[node.outputs[0]].device; }
  // Whether a node that has passed its checks may still fail when it runs.
  bool MayFail(const Node& node) const;
  bool GivesOnlyScalars(const Node& node) const;
  // For each value, the one that owns its storage: itself, unless it is a view.
  std::vector<ValueId> StorageOwners() const;
  // The values that are needed after a run: the outputs, and the new values of written states.
  std::vector<ValueId> LiveOutValues() const;
  // For each value, the index of the last node that reads it: the number of nodes if it is needed
  // after a run, and kNeverRead if nothing needs it.
  std::vector<int> LastUses() const;
  // The constants in device memory, which excludes host scalars.
  std::vector<const Tensor*> DeviceConstants() const;
  // A line for each input, constant, state, node and result.
  std::string ToString() const;

  std::vector<Value> values{};
  std::vector<Node> nodes{};  // In the order in which they run.
  std::vector<ValueId> inputs{};
  std::vector<ValueId> outputs{};
  std::vector<State> states{};
};

// Moves the graph to the heap. While it lives, its references to constant tensors are counted as
// held by a cache, so a trace can still tell when the app has released one. See CountCachedCopy.
std::shared_ptr<const Graph> KeepInCache(Graph graph);

// The views of some values, in the form that a kernel's checks take.
class ValueViews {
 public:
  ValueViews(const Graph& graph, const ValueIds& ids);
  ValueViews(const ValueViews&) = delete;
  ValueViews& operator=(const ValueViews&) = delete;

  operator Views() const { return pointers_; }

 private:
  absl::InlinedVector<TensorView, 4> views_;
  absl::InlinedVector<const TensorView*, 4> pointers_;
};

}  // namespace tessera::internal
