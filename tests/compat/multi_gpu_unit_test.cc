// Tests a tensor-parallel linear layer on four emulated GPUs. Exits with 0 only if all checks pass.
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <source_location>
#include <string>
#include <vector>

#include "tessera/testing.h"

namespace ts = tessera;

namespace {

constexpr int kGpus = 4, kIn = 8, kOut = 3;
const std::vector<std::string> kDevices = {"GPU:0", "GPU:1", "GPU:2", "GPU:3"};
std::string current_case;

void Check(bool ok, std::source_location at = std::source_location::current()) {
  if (ok) return;
  std::cerr << "FAILED at line " << at.line() << ": " << current_case << "\n";
  std::_Exit(1);
}

template <typename T>
T Must(absl::StatusOr<T> result, std::source_location at = std::source_location::current()) {
  if (!result.ok()) std::cerr << result.status() << "\n";
  Check(result.ok(), at);
  return *std::move(result);
}

ts::Context FourGpus(int max_delay_us = 0, uint64_t seed = 0) {
  return ts::MakeTestContext({.memory_bytes = std::vector(kGpus, ts::GiB(16)),
                              .max_delay = std::chrono::microseconds(max_delay_us),
                              .seed = seed});
}

// Small integers keep every sum exact, so results can be compared with == in any order of adding.
ts::Tensor Matrix(int rows, int columns) {
  std::vector<float> values(rows * columns);
  for (int i = 0; i < rows * columns; ++i) values[i] = i * 5 % 7 - 3;
  return ts::Constant(values, {rows, columns});
}

struct Problem {
  ts::Tensor x, w;
  std::vector<float> y, dw;  // y = x w and the gradient of sum(y^2), from one device.
};

Problem SolveOnCpu(ts::Context& context, int batch = 4) {
  ts::DeviceScope scope(context, "CPU:0");
  const ts::Tensor x = Matrix(batch, kIn), w = Matrix(kIn, kOut);
  ts::GradientTape tape;
  tape.Watch(w);
  const ts::Tensor y = ts::MatMul(x, w);
  const ts::Tensor dw = tape.Gradient(ts::Sum(ts::Square(y)), w);
  return {x, w, Must(y.ToVector<float>()), Must(dw.ToVector<float>())};
}

// The code under test: each rank holds some rows of w, and ends up with all of y and of dw.
struct Output {
  ts::Tensor y, dw;
};

Output ParallelLinear(const ts::Group& group, int rank, const ts::Tensor& x, const ts::Tensor& w) {
  const std::string& device = group.devices()[rank];
  const int rows = kIn / group.size();
  const ts::Tensor x_part = ts::Slice(x, {0, rank * rows}, {-1, rows}).To(device);
  const ts::Tensor w_part = ts::Slice(w, {rank * rows, 0}, {rows, -1}).To(device);
  ts::GradientTape tape;
  tape.Watch(w_part);
  const ts::Tensor y = group.AllReduce(ts::MatMul(x_part, w_part));
  // The gradient is that of the sum of all members' losses, so each takes its share.
  const ts::Tensor loss = ts::Sum(ts::Square(y)) / group.size();
  return {y, group.AllGather(tape.Gradient(loss, w_part))};
}

// Runs one step and returns its first error. Any value that can be read must be right.
absl::Status Step(const ts::Group& group, const Problem& problem, int ranks = kGpus) {
  std::vector<Output> outputs;
  outputs.reserve(ranks);
  // A read waits for the peers, so every rank is issued first.
  for (int rank = 0; rank < ranks; ++rank) {
    outputs.push_back(ParallelLinear(group, rank, problem.x, problem.w));
  }
  absl::Status status;
  for (const Output& output : outputs) {
    const auto y = output.y.ToVector<float>(), dw = output.dw.ToVector<float>();
    Check(!y.ok() || *y == problem.y);
    Check(!dw.ok() || *dw == problem.dw);
    status.Update(y.status());
    status.Update(dw.status());
  }
  return status;
}

void MatchesOneDevice(int max_delay_us, uint64_t seed) {
  current_case = "delay " + std::to_string(max_delay_us) + ", seed " + std::to_string(seed);
  ts::Context context = FourGpus(max_delay_us, seed);
  const ts::Group group = Must(ts::Group::Create(context, kDevices));
  const Problem problem = SolveOnCpu(context);
  for (int step = 0; step < 3; ++step) Check(Step(group, problem).ok());
  Check(context.Sync().ok());
}

void SmallGpuRunsOutOfMemory() {
  current_case = "small GPU";
  ts::Context context = FourGpus();
  Check(context.SetVirtualDeviceConfiguration("GPU:3", {{.memory_limit = ts::KiB(64)}}).ok());
  const ts::Group group = Must(ts::Group::Create(context, kDevices));
  Check(absl::IsResourceExhausted(Step(group, SolveOnCpu(context, 16384))));
  Check(Step(group, SolveOnCpu(context)).ok());
}

void AbsentMemberFails() {
  current_case = "absent member";
  ts::Context context = FourGpus();
  const Problem problem = SolveOnCpu(context);
  const auto timeout = std::chrono::milliseconds(50);
  const ts::Group impatient = Must(ts::Group::Create(context, kDevices, timeout));
  Check(absl::IsDeadlineExceeded(Step(impatient, problem, kGpus - 1)));
  Check(Step(Must(ts::Group::Create(context, kDevices)), problem).ok());
}

void RecoversFromEveryFault(ts::Fault::Site site, absl::StatusCode code) {
  for (int skip = 0;; ++skip) {
    current_case = "fault site " + std::to_string(site) + ", skip " + std::to_string(skip);
    ts::Context context = FourGpus();
    const Problem problem = SolveOnCpu(context);
    const ts::Group group = Must(ts::Group::Create(context, kDevices));
    auto fault = Must(ts::FaultInjection::Start(context, {.site = site, .skip = skip}));
    absl::Status status = Step(group, problem);

    status.Update(context.Sync());
    if (fault->times_fired() == 0) return Check(status.ok() && skip > 0);
    Check(status.code() == code);
    fault.reset();
    Check(Step(group, problem).ok());
  }
}

}  // namespace

int main() {
  alarm(300);  // Turns a hang into a failure.
  MatchesOneDevice(0, 0);
  for (uint64_t seed = 1; seed <= 5; ++seed) MatchesOneDevice(300, seed);
  SmallGpuRunsOutOfMemory();
  AbsentMemberFails();
  RecoversFromEveryFault(ts::Fault::kAllocation, absl::StatusCode::kResourceExhausted);
  RecoversFromEveryFault(ts::Fault::kLaunch, absl::StatusCode::kInternal);
  RecoversFromEveryFault(ts::Fault::kCopy, absl::StatusCode::kInternal);
  RecoversFromEveryFault(ts::Fault::kCollective, absl::StatusCode::kUnavailable);
  std::cout << "PASSED\n";
}
