#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tessera/autodiff/variable.h"
#include "tessera/internal/forward.h"

#pragma GCC visibility push(default)
namespace tessera {

// Records this thread's ops on watched tensors and trainable variables, to differentiate them. The
// tape keeps the inputs and results of those ops alive. Tapes nest: an outer tape records the ops
// that compute an inner tape's gradients. Use and destroy a tape on the thread that made it.
class GradientTape {
 public:
  // What to differentiate with respect to.
  class Source {
   public:
    Source(Tensor tensor) : tensor_(std::move(tensor)) {}
    Source(const Variable& variable);

   private:
    friend class internal::Tape;

    Tensor tensor_;
    std::shared_ptr<internal::VariableState> variable_;
  };

  enum Mode {
    kOnce,        // The first Gradient ends the recording and frees it.
    kPersistent,  // Gradient may be called again.
  };

  explicit GradientTape(Mode mode = kOnce);
  ~GradientTape();
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;

  // Records the ops that use `source` from now on. Only floating tensors have gradients.
  void Watch(const Source& source);
  // Ends the recording, and keeps what has been recorded.
  void Stop();

  // Returns the gradient of Sum(target * upstream) for each source, on that source's device.
  // `upstream` defaults to ones. A gradient is null if the target does not depend on the source,
  // and is a failed tensor if the target has failed.
  // The gradient of a collective is itself a collective, so every member of a recorded collective
  // must take a gradient.
  std::vector<Tensor> Gradient(const Tensor& target, const std::vector<Source>& sources,
                               const Tensor& upstream = {});
  template <typename T>
    requires std::is_same_v<T, Tensor> || std::is_same_v<T, Variable>
  Tensor Gradient(const Tensor& target, const T& source, const Tensor& upstream = {}) {
    return Gradient(target, std::vector<Source>{source}, upstream)[0];
  }
  // Like Gradient, but calls `ready` with each source's position and gradient as soon as the
  // backward pass has finished that gradient.
  void ForEachGradient(const Tensor& target, const std::vector<Source>& sources,
                       absl::FunctionRef<void(size_t, Tensor)> ready, const Tensor& upstream = {});

 private:
  const std::unique_ptr<internal::Tape> tape_;
};

}  // namespace tessera
#pragma GCC visibility pop
