// The part of Model that does not depend on its batches. Not for apps.
#pragma once

#include <any>
#include <map>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "tessera/train/module.h"
#include "tessera/train/optimizer.h"

#pragma GCC visibility push(default)
namespace tessera::internal {

// What the Trainer needs of a Model, whatever the type of its batches.
class AnyModel : public Module {
 public:
  virtual ~AnyModel() = default;
  virtual Optimizer MakeOptimizer() const = 0;

  // See BatchTensorVisitor for `plain`.
  virtual void VisitTensors(std::any& batch, absl::FunctionRef<void(Tensor&)> visit,
                            std::optional<std::string>* plain = nullptr) const = 0;
  virtual std::any TransferAny(std::any batch, std::string_view device) const = 0;
  virtual Tensor TrainOnAny(const std::any& batch,
                            std::map<std::string, Tensor>& metrics) const = 0;
  virtual void ValidateAny(const std::any& batch, std::map<std::string, Tensor>& metrics) const = 0;
};

}  // namespace tessera::internal
#pragma GCC visibility pop
