#include "tessera/tests/support/probes.h"

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "tessera/tests/support/matchers.h"

#ifdef TESSERA_WITH_CUDA
#include "tessera/tests/support/probe_kernels.h"
#endif

namespace tessera {
namespace {

std::atomic<bool> is_open = true;

absl::Status WaitOnHost(const KernelContext&) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!is_open && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return absl::OkStatus();
}

absl::Status InferMarks(ShapeContext& c) { return c.AddOutput(DType::kInt32, {256}); }

#ifndef TESSERA_WITH_CUDA
constexpr decltype(Kernel::run) WaitOnCard = nullptr;
constexpr decltype(Kernel::run) MarkSmsOnCard = nullptr;
void OpenCardGate() {}
#endif

constexpr AttrDef kGateAttrs[] = {{"fill_sms", Attrs::Kind::kBool}};
constexpr OpDef kGate = {.name = "TestGate",
                         .attrs = kGateAttrs,
                         .infer = InferMarks,
                         .cpu = {WaitOnHost},
                         .cuda = {WaitOnCard}};
constexpr AttrDef kMarkAttrs[] = {{"stream", Attrs::Kind::kInt}};
constexpr OpDef kMarkSms = {.name = "TestMarkSms",
                            .attrs = kMarkAttrs,
                            .infer = InferMarks,
                            .cpu = {WaitOnHost},
                            .cuda = {MarkSmsOnCard}};

template <typename... Arguments>
void CallDriver(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  EXPECT_EQ(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), 0) << name;
}

}  // namespace

Gate::Gate(const Tensor& beside, bool fill_sms) {
  EXPECT_OK(RegisterOp(kGate));
  is_open = false;
  const Attrs attrs = {{"fill_sms", fill_sms}};
  passed_ = Execute(kGate.name, {beside}, attrs)[0];
  EXPECT_TRUE(IsShut());
}

void Gate::Open() {
  is_open = true;
  OpenCardGate();
  EXPECT_OK(passed_);
}

Tensor MarkSms(const Tensor& beside) {
  EXPECT_OK(RegisterOp(kMarkSms));
  return Execute(kMarkSms.name, {beside})[0];
}

std::set<int> MarkedSms(const Tensor& marks) {
  std::set<int> sms;
  const Doubles values = Values(marks);
  for (int sm = 0; sm < std::ssize(values); ++sm) {
    if (values[sm] != 0) sms.insert(sm);
  }
  return sms;
}

std::set<int> SmsOfStream(void* cuda_stream, const Tensor& beside) {
  EXPECT_OK(RegisterOp(kMarkSms));
  EXPECT_OK(beside);
  const Tensor marks =
      Execute(kMarkSms.name, {beside}, {{"stream", reinterpret_cast<int64_t>(cuda_stream)}})[0];
  CallDriver("cuStreamSynchronize", cuda_stream);
  return MarkedSms(marks);
}

int64_t FreeCardBytes() {
  void* context = nullptr;
  size_t free = 0;
  size_t total = 0;
  CallDriver("cuDevicePrimaryCtxRetain", &context, 0);
  CallDriver("cuCtxPushCurrent_v2", context);
  CallDriver("cuMemGetInfo_v2", &free, &total);
  CallDriver("cuCtxPopCurrent_v2", &context);
  return static_cast<int64_t>(free);
}

int StreamPriority(void* cuda_stream) {
  int priority = 0;
  CallDriver("cuStreamGetPriority", cuda_stream, &priority);
  return priority;
}

void* CurrentCudaContext() {
  void* context = nullptr;
  CallDriver("cuCtxGetCurrent", &context);
  return context;
}

}  // namespace tessera
