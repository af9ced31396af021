#pragma once

#include <deque>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "tessera/autodiff/trace.h"

namespace tessera::internal {

// While it lives, this thread's ops are noted and do not run. Outer tapes see nothing of them.
class Tracer final : public VariableRecorder {
 public:
  Tracer();
  ~Tracer();
  static Tracer* Current();

  // A symbolic stand-in for an argument.
  Tensor AddArgument(const Tensor& like);
  // The variable's value so far in the trace. Its mutex is held.
  const Tensor& ValueOf(const VariableRef& variable);
  void Assign(const VariableRef& variable, Tensor value);
  // The trace, or else a tensor with the first failure.
  std::unique_ptr<Trace> Finish(absl::Span<const Tensor> results, Tensor& failed);

  void Record(const OpDef& op, const Attrs& attrs, Inputs inputs,
              absl::Span<const Tensor> outputs) override;
  void RecordRead(const VariableRef& variable, const Tensor& snapshot) override;

 private:
  int AddValue(Tensor tensor);
  int AddSymbol(Device* device, DType dtype, const Shape& shape);
  int IdOf(const Tensor& tensor);
  size_t SlotOf(const VariableRef& variable);
  int Copied(int id);
  void Fail(const Tensor& failed);
  void Fail(Device* device, const absl::Status& cause);

  const ThreadState saved_;
  std::unique_ptr<Trace> trace_ = std::make_unique<Trace>();
  absl::flat_hash_map<const TensorImpl*, int> ids_;
  absl::flat_hash_map<const VariableState*, size_t> slots_;
  std::deque<Tensor> current_;            // For each of the trace's variables.
  std::vector<Trace::Step> collectives_;  // Their peers must hear of it if the trace fails.
  Tensor failed_;
};

}  // namespace tessera::internal
