// Ops that let a test hold a device busy, or see where a kernel runs.
#pragma once

#include <set>

#include "tessera/tessera.h"

namespace tessera {

// Keeps a GPU's stream busy until it is opened or destroyed, or for 20 s at most. One at a time.
class Gate {
 public:
  // The stream is that of `beside`. With `fill_sms`, no other kernel fits on the slice's SMs.
  explicit Gate(const Tensor& beside, bool fill_sms = false);
  ~Gate() { Open(); }

  // Whether its kernel is still running.
  bool IsShut() const { return !passed_.IsReady(); }
  void Open();

 private:
  Tensor passed_;
};

// Runs many blocks beside a tensor on a real card. Element i is 1 if one ran on SM i.
Tensor MarkSms(const Tensor& beside);
std::set<int> MarkedSms(const Tensor& marks);
// The same on a stream that is not tessera's, with memory beside a tensor.
std::set<int> SmsOfStream(void* cuda_stream, const Tensor& beside);

// The card's free memory, and the calling thread's current CUDA context.
int64_t FreeCardBytes();
void* CurrentCudaContext();
int StreamPriority(void* cuda_stream);

}  // namespace tessera
