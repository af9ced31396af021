#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tessera/autodiff/variable.h"
#include "tessera/internal/forward.h"

#pragma GCC visibility push(default)
namespace tessera {

// A model's variable, which can move between devices and has one copy for each replica. Copies of
// this handle refer to the same parameter. Only Read and variable() may be called concurrently with
// other calls.
class Parameter {
 public:
  // Returns a float32 initial value. It is called under a DeviceScope.
  using Initializer = std::function<Tensor(const Generator&, const Shape&)>;

  // Makes a parameter without a value. Module::Initialize, a Strategy or a checkpoint supplies one.
  Parameter(const Shape& shape, Initializer initializer, bool trainable = true);
  explicit Parameter(const Tensor& value, bool trainable = true);
  // Makes state that is not trained, such as a running mean. A buffer keeps its dtype under every
  // precision.
  static Parameter Buffer(const Shape& shape, Initializer initializer);
  static Parameter Buffer(const Tensor& value);

  bool operator==(const Parameter&) const = default;
  const Shape& shape() const;
  bool trainable() const;
  bool has_value() const;

  // The current replica's copy; outside a step, the first.
  const Variable& variable() const;
  Tensor Read() const { return variable().Read(); }
  operator Tensor() const { return Read(); }

  // Gives the parameter its initial value, on the device of the current DeviceScope. Does nothing
  // if it has a value.
  absl::Status Initialize(const Generator& random) const;
  // Sets every copy, keeping its dtype and device. If the parameter has no value yet, it takes
  // `value` on the device where that is. A copy on another device than `value` is set through the
  // host, which waits for `value`.
  absl::Status Assign(const Tensor& value) const;
  // Replaces the copies with one on each of `devices`. A floating value is cast to `dtype`, unless
  // this is a buffer.
  absl::Status MoveTo(Context& context, const std::vector<std::string>& devices,
                      std::optional<DType> dtype = {}) const;
  // One for each replica.
  const std::vector<Variable>& copies() const;

 private:
  friend struct internal::OptimizerState;
  void SetCopies(std::vector<Variable> copies) const;

  struct State;
  std::shared_ptr<State> state_;
};

struct NamedParameter {
  std::string name;
  Parameter parameter;
};
using Parameters = std::vector<NamedParameter>;

}  // namespace tessera
#pragma GCC visibility pop
