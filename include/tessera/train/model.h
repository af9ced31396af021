#pragma once

#include <any>
#include <map>

#include "tessera/internal/any_model.h"
#include "tessera/train/batch.h"
#include "tessera/train/module.h"
#include "tessera/train/optimizer.h"

#pragma GCC visibility push(default)
namespace tessera {

// What a step reports, by name. Each is one number: a mean over the batch.
using Metrics = std::map<std::string, Tensor>;

// A step may report, under this name in its Metrics, how many items its means are taken over, such
// as its count of unpadded tokens. Batches are then weighted by that number instead of by their
// rows. The number is not logged.
inline constexpr char kStepWeight[] = "tessera/weight";

// The base class of what a Trainer trains. The steps run under their replica's device scope, on one
// thread for each device, so they must not modify the Model object. Copies of a Model share their
// parameters. Training and loading change the parameters' values, even through a const reference.
template <typename Batch>
class Model : public internal::AnyModel {
 public:
  // Called once the parameters are on their devices.
  Optimizer MakeOptimizer() const override = 0;
  // Returns the batch's mean loss, which is logged as "loss".
  virtual Tensor TrainingStep(const Batch& batch, Metrics& metrics) const = 0;
  // By default, reports the training step's loss and metrics, with "val_" before their names.
  virtual void ValidationStep(const Batch& batch, Metrics& metrics) const {
    Metrics own;
    metrics["val_loss"] = TrainingStep(batch, own);
    for (const auto& [name, value] : own)
      metrics[name == kStepWeight ? name : "val_" + name] = value;
  }
  // Moves a batch to a replica's device. Any cast that the precision applies to the batch's
  // floating tensors has happened before this call.
  virtual Batch TransferBatch(Batch batch, std::string_view device) const {
    return ToDevice(std::move(batch), device);
  }

 private:
  void VisitTensors(std::any& batch, absl::FunctionRef<void(Tensor&)> visit,
                    std::optional<std::string>* plain) const final {
    internal::ForEachTensorIn(std::any_cast<Batch&>(batch), visit, plain);
  }
  std::any TransferAny(std::any batch, std::string_view device) const final {
    return TransferBatch(std::any_cast<Batch>(std::move(batch)), device);
  }
  Tensor TrainOnAny(const std::any& batch, Metrics& metrics) const final {
    return TrainingStep(std::any_cast<const Batch&>(batch), metrics);
  }
  void ValidateAny(const std::any& batch, Metrics& metrics) const final {
    ValidationStep(std::any_cast<const Batch&>(batch), metrics);
  }
};

}  // namespace tessera
#pragma GCC visibility pop
