// Constants that passes compute from other constants, such as a weight in another layout.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// Those of one graph. Graphs that derive the same from the same share it, so a model's shapes do
// not each have a copy of its weights.
class DerivedConstants {
 public:
  struct Entry;

  // They may take `allowance` bytes in all.
  DerivedConstants(Device& device, size_t allowance) : device_(device), allowance_(allowance) {}

  // The first failure to derive one, other than for lack of room.
  const absl::Status& status() const { return status_; }

  // `bytes` is what `make` allocates. With a `recipe`, which says exactly what it does with the
  // sources, the result is shared. It gives null if there is no room, or if a source is not ready.
  Tensor Get(std::string recipe, const std::vector<Tensor>& sources, size_t bytes,
             absl::FunctionRef<Tensor()> make);

  // Keeps the entries for those of `used` that were derived.
  std::vector<std::shared_ptr<const Entry>> Keep(const std::vector<const Tensor*>& used) const;

 private:
  // What names the result in every graph, or else nothing. It adds what that name refers to.
  std::string KeyOf(std::string recipe, const std::vector<Tensor>& sources,
                    std::vector<Tensor>& origins) const;

  Device& device_;
  size_t allowance_;
  absl::Status status_;
  std::map<const void*, std::shared_ptr<const Entry>> entries_;  // By their results' identities.
};

}  // namespace tessera::internal
