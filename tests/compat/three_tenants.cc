// Three tenants share one GPU. One outgrows its memory budget and is refused while the others go
// on; then its budget is raised and the same request is served. Exits 0 only if all of that held.
// Without a card, run it with TESSERA_EMULATE_GPUS=1x4GiB.
#include <algorithm>
#include <barrier>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tessera/tessera.h"

namespace {

namespace ts = tessera;

constexpr int kWidth = 32;
constexpr int kRequestsPerRound = 40;
constexpr int64_t kSmallBatch = 16;
constexpr int64_t kHugeBatch = ts::MiB(160) / (kWidth * sizeof(float));
// Less than a huge batch's input alone, but with room for a card's kernel workspaces.
constexpr int64_t kTightLimit = ts::MiB(128);
constexpr int64_t kRaisedLimit = ts::GiB(1);

struct Tenant {
  ts::VirtualDevice budget;
  bool greedy = false;
  int served = 0, refused = 0, wrong = 0;
};

// Small integers keep float32 exact, in whatever order a device adds them.
std::vector<float> Pattern(int count, int seed) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = (i * i / 3 + i * seed + seed) % 7 - 3;
  return values;
}

// The model scores each row as sum(relu(row * weights)). A request repeats one row, so that even
// a huge one is cheap to check.
absl::StatusOr<std::vector<float>> Infer(const ts::Tensor& weights, const std::vector<float>& row,
                                         int64_t batch) {
  const ts::Tensor x = ts::BroadcastTo(ts::Constant(row), {batch, kWidth});
  return ts::Sum(ts::Relu(ts::MatMul(x, weights)), {1}).ToVector<float>();
}

float InferOnHost(const std::vector<float>& weights, const std::vector<float>& row) {
  float score = 0;
  for (int j = 0; j < kWidth; ++j) {
    float unit = 0;
    for (int i = 0; i < kWidth; ++i) unit += row[i] * weights[i * kWidth + j];
    score += std::max(unit, 0.f);
  }
  return score;
}

void Serve(ts::Context& context, Tenant& tenant, int seed, std::barrier<>& pause) {
  const ts::DeviceScope on(context, tenant.budget.label);
  const std::vector<float> host_weights = Pattern(kWidth * kWidth, seed);
  const ts::Tensor weights = ts::Constant(host_weights, {kWidth, kWidth});
  for (int request = 0; request < 2 * kRequestsPerRound; ++request) {
    if (request == kRequestsPerRound) {
      pause.arrive_and_wait();  // The budget changes between these two.
      pause.arrive_and_wait();
    }
    const bool huge = tenant.greedy && request % kRequestsPerRound == 5;
    const bool over_budget = huge && request < kRequestsPerRound;
    const int64_t batch = huge ? kHugeBatch : kSmallBatch;
    const std::vector<float> row = Pattern(kWidth, seed + request);
    const absl::StatusOr<std::vector<float>> scores = Infer(weights, row, batch);
    if (scores.ok()) {
      ++tenant.served;
      tenant.wrong += over_budget || *scores != std::vector(batch, InferOnHost(host_weights, row));
    } else {
      ++tenant.refused;
      tenant.wrong += !over_budget || !absl::IsResourceExhausted(scores.status());
      std::cerr << tenant.budget.label + " refused: " + scores.status().ToString() + "\n";
    }
  }
}

ts::Config ConfigFor(const std::vector<Tenant>& tenants) {
  ts::DeviceConfig gpu = {.name = "GPU:0"};
  for (const Tenant& tenant : tenants) gpu.virtual_devices.push_back(tenant.budget);
  return {.devices = {gpu}};
}

absl::Status Report(ts::Context& context, const Tenant& tenant) {
  const std::string& label = tenant.budget.label;
  if (absl::Status status = context.Sync(label); !status.ok()) return status;
  const absl::StatusOr<ts::StatsReport> report = context.GetStatsReport();
  if (!report.ok()) return report.status();
  for (auto [device, pool] : report->logical) {
    if (device.label != label) continue;
    const int64_t limit = device.memory_limit_bytes.value_or(0);
    const int64_t peak = pool["allocated_bytes.all.peak"];
    std::cout << label << ": " << device.sm_count << " SMs, peak " << ts::FormatBytes(peak)
              << " of " << ts::FormatBytes(limit) << ", " << tenant.served << " served, "
              << tenant.refused << " refused, " << tenant.wrong << " wrong\n";
    if (tenant.wrong == 0 && tenant.budget.memory_limit == limit && peak > 0 && peak <= limit &&
        device.sm_count >= tenant.budget.sm_count.value_or(0) &&
        (pool["num_ooms"] > 0) == tenant.greedy) {
      return absl::OkStatus();
    }
  }
  return absl::InternalError(label + " got wrong answers or stats");
}

absl::Status Run() {
  const auto made = ts::Context::FromEnvironment();
  if (!made.ok()) return made.status();
  ts::Context& context = **made;
  std::vector<Tenant> tenants = {
      {.budget = {.memory_limit = ts::MiB(512), .sm_count = 16, .label = "camera"}},
      {.budget = {.memory_limit = ts::MiB(256), .label = "search"}},  // The SMs that are left.
      {.budget = {.memory_limit = kTightLimit, .sm_count = 8, .label = "batch"}, .greedy = true}};
  absl::Status status = context.Configure(ConfigFor(tenants));
  if (status.ok()) status = context.Initialize();
  if (!status.ok()) return status;

  std::barrier<> pause(tenants.size() + 1);
  std::vector<std::thread> threads;
  threads.reserve(tenants.size());
  for (int seed = 0; Tenant& tenant : tenants) {
    threads.emplace_back(Serve, std::ref(context), std::ref(tenant), ++seed, std::ref(pause));
  }
  // The tenants pause only so that each knows which budget its requests meet.
  pause.arrive_and_wait();
  tenants.back().budget.memory_limit = kRaisedLimit;
  status.Update(context.ReconfigureSlice(tenants.back().budget));
  pause.arrive_and_wait();
  for (std::thread& thread : threads) thread.join();

  for (const Tenant& tenant : tenants) status.Update(Report(context, tenant));
  return status;
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
