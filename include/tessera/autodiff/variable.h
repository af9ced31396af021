#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "tessera/internal/forward.h"
#include "tessera/ops/operand.h"
#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
namespace tessera {

// A tensor that can be replaced, on the device of its first value. Copies are the same variable.
// Every method is thread-safe, and none waits for the device.
class Variable {
 public:
  // Tapes watch a trainable variable automatically.
  explicit Variable(Tensor initial, bool trainable = true);

  DType dtype() const;
  const Shape& shape() const;
  std::string_view device() const;
  bool trainable() const;

  // A snapshot, which later updates do not change.
  Tensor Read() const;
  operator Tensor() const { return Read(); }

  // `value` must have the variable's dtype and shape. `change` may also broadcast to that shape. A
  // failed update leaves the variable unchanged, whether it fails during the call, later in a
  // kernel, or once a collective's peers have joined.
  absl::Status Assign(const Tensor& value) const;
  absl::Status AssignAdd(Operand change) const;
  absl::Status AssignSub(Operand change) const;
  // Writes `value`, which has the variable's rank, starting at `begin`. `begin` is a vector of
  // integers and is read on the device. The write is in place, and does not touch the rest of the
  // variable, unless a snapshot is still held.
  absl::Status AssignSlice(const Tensor& begin, const Tensor& value) const;

 private:
  friend struct internal::Access;

  std::shared_ptr<internal::VariableState> state_;
};

// A seeded source of random tensors. Its counter lives on the device of the current DeviceScope,
// so a Function that uses it draws fresh numbers on each call. Copies share the counter.
class Generator {
 public:
  explicit Generator(uint64_t seed);

  Tensor Uniform(const Shape& shape, DType dtype = DType::kFloat32) const;  // In [0, 1).
  Tensor Normal(const Shape& shape, DType dtype = DType::kFloat32) const;
  Tensor Permutation(int64_t count, DType dtype = DType::kInt64) const;

  // The seed and the counter, to save and restore.
  const Variable& key() const { return key_; }

 private:
  Tensor NextKey() const;

  Variable key_;
  Tensor step_;
};

}  // namespace tessera
#pragma GCC visibility pop
