#include "tessera/device/cpu/cpu_platform.h"

#include <cpuid.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "absl/strings/ascii.h"
#include "tessera/base/spin_lock.h"
#include "tessera/base/status.h"
#include "tessera/device/backend.h"
#include "tessera/device/cpu/cgroup.h"
#include "tessera/device/cpu/host_load.h"
#include "tessera/device/cpu/host_pages.h"
#include "tessera/device/cpu/thread_pool.h"

namespace tessera::internal {
namespace {

class DoneEvent final : public Event {
 public:
  bool IsDone() override { return true; }
  absl::Status Wait() override { return absl::OkStatus(); }
};

// Whether an op takes much longer than handing it to another thread does.
bool IsLarge(const KernelContext& context) {
  constexpr size_t kLargeBytes = size_t{256} << 10;
  size_t bytes = 0;
  for (const TensorView* view : context.inputs) bytes += view->bytes();
  for (const TensorView* view : context.outputs) bytes += view->bytes();
  return bytes >= kLargeBytes;
}

class CpuBackend final : public DeviceBackend, private Stream, private Threads {
 public:
  explicit CpuBackend(std::unique_ptr<PageSource> pages)
      : DeviceBackend({.synchronous = true}), pages_(std::move(pages)) {}

  Stream& stream() override { return *this; }
  PageSource& pages() override { return *pages_; }
  int sm_count() override { return 0; }
  int thread_count() override { return size(); }
  bool IsBusy() override { return is_busy_.load(std::memory_order_relaxed); }
  std::shared_ptr<FaultRecord> NewFaultRecord() override { return std::make_shared<FaultRecord>(); }

  absl::Status Launch(KernelCall& call) override {
    FaultRecord record = {};
    call.context.threads = this;
    call.context.fault = FaultSink(&record, &call.op);
    is_busy_.store(true, std::memory_order_relaxed);
    absl::Status status = is_pinned_.load(std::memory_order_relaxed) && IsLarge(call.context)
                              ? RunOnCores(call)
                              : call.op.cpu.run(call.context);
    is_busy_.store(false, std::memory_order_relaxed);
    if (!status.ok()) return status;
    return record.failed == 0 ? absl::OkStatus() : TakeFault(record);
  }

  absl::Status CopyFromHost(void* to, const void* from, size_t bytes) override {
    constexpr int64_t kGrain = int64_t{512} << 10;
    const auto copy = [&](int64_t begin, int64_t end) {
      std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                  end - begin);
    };
    const auto count = static_cast<int64_t>(bytes);
    count <= kGrain ? copy(0, count) : ParallelFor(count, kGrain, copy);
    return absl::OkStatus();
  }
  absl::Status CopyToHost(void* to, const void* from, size_t bytes) override {
    return CopyFromHost(to, from, bytes);
  }
  absl::Status CopyFrom(Stream&, void* to, const void* from, size_t bytes) override {
    return CopyFromHost(to, from, bytes);
  }

  absl::StatusOr<std::shared_ptr<Event>> Record() override { return done_; }
  absl::Status WaitFor(const std::shared_ptr<Event>& event) override { return event->Wait(); }
  absl::Status Synchronize() override { return absl::OkStatus(); }
  bool IsIdle() override { return true; }
  void Close() override { SetPool(nullptr); }

  std::shared_ptr<ThreadPool> pool() const {
    const std::lock_guard lock(lock_);
    return pool_;
  }
  void SetPool(std::shared_ptr<ThreadPool> pool) {
    is_pinned_.store(pool != nullptr && !pool->cores().empty(), std::memory_order_relaxed);
    std::unique_lock lock(lock_);
    pool_.swap(pool);
    lock.unlock();  // The old pool joins its threads outside the lock.
  }

 private:
  absl::Status RunOnCores(const KernelCall& call) const {
    absl::Status status;
    const auto run = [&] { status = call.op.cpu.run(call.context); };
    const std::shared_ptr<ThreadPool> threads = pool();
    threads == nullptr ? run() : threads->RunOnCores(run);
    return status;
  }

  int size() const override {
    const std::shared_ptr<ThreadPool> threads = pool();
    return threads == nullptr ? 1 : threads->size();
  }
  void ParallelFor(int64_t count, int64_t grain, Body body) override {
    const std::shared_ptr<ThreadPool> threads = pool();
    threads == nullptr ? body(0, count) : threads->ParallelFor(count, grain, body);
  }

  const std::unique_ptr<PageSource> pages_;
  std::atomic<bool> is_pinned_ = false;
  // A counter would be exact with several concurrent callers, but would slow every small op. The
  // flag is aligned to a cache line because every caller writes it.
  alignas(64) std::atomic<bool> is_busy_ = false;
  const std::shared_ptr<Event> done_ = std::make_shared<DoneEvent>();
  mutable SpinLock lock_;
  std::shared_ptr<ThreadPool> pool_ ABSL_GUARDED_BY(lock_);
};

std::string ProcessorName() {
  unsigned words[13] = {};
  for (size_t i = 0; i < 3; ++i) {
    unsigned* out = words + 4 * i;
    __get_cpuid(0x80000002 + i, out, out + 1, out + 2, out + 3);
  }
  return std::string(absl::StripAsciiWhitespace(reinterpret_cast<const char*>(words)));
}

PhysicalDevice DescribeHost() {
  PhysicalDevice host = {.model = ProcessorName(), .cores = GetAffinity()};
  const CgroupLimits limits = ReadCgroupLimits();
  host.memory_bytes = UsableHostBytes();
  const auto cores = static_cast<double>(host.cores.size());
  host.threads = static_cast<int>(std::ceil(std::min(cores, limits.cpus.value_or(cores))));
  return host;
}

class CpuPlatform final : public Platform {
 public:
  std::string type() const override { return "CPU"; }

  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool) override {
    return std::vector{host_};
  }

  absl::StatusOr<Backend> Open(const PhysicalDevice&, const LogicalDevice&) override {
    return Backend{std::make_shared<CpuBackend>(MakeHostPages(memory_))};
  }

  absl::Status AssignCompute(const PhysicalDevice&, const ComputeShares& shares) override {
    // Slices with the same cores use the same threads, so many slices do not mean many threads.
    std::map<std::pair<int, std::vector<int>>, std::shared_ptr<ThreadPool>> pools;
    for (const ComputeShares::Share& share : shares.shares) {
      if (auto pool = static_cast<CpuBackend*>(share.backend)->pool()) {
        pools[{pool->size(), pool->cores()}] = pool;
      }
    }
    for (const auto& [backend, device, placement] : shares.shares) {
      if (device == nullptr) continue;
      const std::vector<int> cores = device->pinned ? device->cores : std::vector<int>();
      std::shared_ptr<ThreadPool>& pool = pools[{device->threads, cores}];
      if (pool == nullptr) pool = std::make_shared<ThreadPool>(device->threads, cores);
      static_cast<CpuBackend*>(backend)->SetPool(pool);
    }
    return absl::OkStatus();
  }

  DeviceStats Telemetry(const PhysicalDevice&) override { return load_.Read(); }

 private:
  const PhysicalDevice host_ = DescribeHost();
  const std::shared_ptr<HostMemory> memory_ =
      std::make_shared<HostMemory>(host_.memory_bytes, host_.page_bytes, true);
  HostLoad load_;
};

}  // namespace

std::shared_ptr<Platform> MakeCpuPlatform() { return std::make_shared<CpuPlatform>(); }

}  // namespace tessera::internal
