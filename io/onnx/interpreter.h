#pragma once

#include "tessera/io/onnx/program.h"

namespace tessera::internal::onnx {

// Runs a program once, as ordinary ops, so a trace or a tape sees them. A step whose inputs are all
// known on the host is constant-folded: it runs on `host`, a device of another context, where no
// trace or tape sees it.
class Interpreter {
 public:
  Interpreter(const Program& program, Device& device, Device& host, std::optional<DType> narrow)
      : program_(program), device_(device), host_(host), narrow_(narrow) {}

  // The inputs are on the device, and in the program's order.
  absl::StatusOr<std::vector<Tensor>> Run(const std::vector<Tensor>& inputs);

  // Whether a shape or a branch depended on the inputs' elements. A trace would then not hold for
  // other inputs.
  bool has_read_the_device() const { return has_read_the_device_; }

 private:
  const Value& ValueAt(Slot slot) const;
  absl::Status RunBlock(const Block& block);
  absl::Status RunStep(const Step& step);
  absl::Status RunBranch(const Step& step, const Node& node);
  absl::Status ReadToHost(Slot slot);
  // Returns false if the step fails on the host, or if its results are too large to fold.
  bool TryToFold(const Step& step, absl::Span<const Value* const> inputs);

  const Program& program_;
  Device& device_;
  Device& host_;
  const std::optional<DType> narrow_;
  std::vector<std::unique_ptr<Value>>
      values_;  // By slot. Null for a constant, and once it is dead.
  bool has_read_the_device_ = false;
};

}  // namespace tessera::internal::onnx
