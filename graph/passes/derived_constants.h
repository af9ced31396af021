// Constants that passes compute from other constants, such as a weight in another layout.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tessera/runtime/tensor/tensor_state.h"

namespace tessera::internal {

// The derived constants of one graph. Graphs that apply the same recipe to the same sources share
// the result, so a model that is traced for several shapes holds one copy of its derived weights.
class DerivedConstants {
 public:
  struct Entry;

  // The constants that this object computes may take `allowance` bytes in total.
  DerivedConstants(Device& device, size_t allowance) : device_(device), allowance_(allowance) {}

  // The first failure to derive a constant, other than running out of memory.
  const absl::Status& status() const { return status_; }
  // Whether a constant was left underived for lack of room.
  bool lacked_room() const { return lacked_room_; }

  // Returns the constant that `make` computes from `sources`, allocating `bytes`. A non-empty
  // `recipe` must describe the computation exactly, and lets other graphs share the result. Returns
  // null if there is no room, if a source is not ready, or if `make` fails.
  Tensor Get(std::string recipe, const std::vector<Tensor>& sources, size_t bytes,
             absl::FunctionRef<Tensor()> make);

  // Returns the entries of the derived tensors among `used`. Other graphs can share a constant for
  // as long as its entry is held.
  std::vector<std::shared_ptr<const Entry>> Keep(const std::vector<const Tensor*>& used) const;

 private:
  // Returns a key that identifies the result across graphs, or "" if it cannot be shared. Appends
  // the tensors that the key refers to to `origins`.
  std::string KeyOf(std::string recipe, const std::vector<Tensor>& sources,
                    std::vector<Tensor>& origins) const;

  Device& device_;
  size_t allowance_;
  absl::Status status_;
  bool lacked_room_ = false;
  std::map<const void*, std::shared_ptr<const Entry>> entries_;  // Keyed by IdentityOf(result).
};

}  // namespace tessera::internal
