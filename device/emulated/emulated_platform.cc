#include <algorithm>

#include "absl/strings/str_format.h"
#include "tessera/base/status.h"
#include "tessera/device/cpu/host_pages.h"
#include "tessera/device/emulated/queued_backend.h"
#include "tessera/device/platform.h"
#include "tessera/device/sm_partition.h"

namespace tessera {
namespace internal {
namespace {

constexpr int kSmCount = 132;
constexpr int kSmGranularity = 8;
constexpr int kSmGroups = kSmCount / kSmGranularity;

struct Card {
  explicit Card(int64_t bytes) : memory(bytes, PhysicalDevice().page_bytes) {}

  HostMemory memory;
  SmPartition partition{kSmCount, kSmGranularity, kSmGroups};
};

// A slice of an emulated GPU. Its SMs are only bookkeeping and its graphs only lists of CPU
// kernels, but both follow a real card's rules: a graph is invalid once the slice has moved, for
// example.
class EmulatedBackend final : public QueuedBackend,
                              public SmUser,
                              private StreamLender,
                              private GraphCapturer {
 public:
  EmulatedBackend(const std::shared_ptr<Card>& card, std::chrono::microseconds max_delay,
                  uint64_t seed)
      : QueuedBackend(MakeHostPages({card, &card->memory}), max_delay, seed), card_(card) {}
  ~EmulatedBackend() override { card_->partition.Leave(this); }

  int sm_count() override { return sm_count_; }
  absl::Status Supports(const OpDef& op, const KernelContext& context) const override {
    if (op.cuda.supports != nullptr) TESSERA_RETURN_IF_ERROR(op.cuda.supports(context));
    return QueuedBackend::Supports(op, context);
  }
  void Close() override {
    card_->partition.Leave(this);
    QueuedBackend::Close();
  }
  GraphCapturer* capturer() override { return this; }
  StreamLender* lender() override { return this; }

  absl::StatusOr<absl::AnyInvocable<void()>> PrepareMove(const SmAssignment& assignment) override {
    return [this, count = assignment.sm_count] {
      sm_count_ = count;
      ++moves_;
    };
  }

 private:
  using Kernels = std::vector<absl::AnyInvocable<void()>>;

  class EmulatedGraph final : public CapturedGraph {
   public:
    EmulatedGraph(EmulatedBackend& backend, Kernels kernels)
        : backend_(backend),
          moves_(backend.moves_),
          kernels_(std::make_shared<Kernels>(std::move(kernels))) {}

    absl::StatusOr<bool> Launch() override {
      if (backend_.moves_ != moves_) return false;
      backend_.Enqueue([kernels = kernels_] {
        for (auto& kernel : *kernels) kernel();
      });
      return true;
    }

   private:
    EmulatedBackend& backend_;
    const int64_t moves_;
    const std::shared_ptr<Kernels> kernels_;
  };

  StreamLoan Lend() override { return {.keep_alive = card_->partition.Pin(this)}; }
  absl::StatusOr<StreamLoan> LendExtra() override { return Lend(); }
  absl::StatusOr<std::unique_ptr<CapturedGraph>> Capture(absl::Span<KernelCall> calls) override {
    Kernels kernels;
    kernels.reserve(calls.size());
    for (const KernelCall& call : calls) kernels.push_back(Detach(call));
    return std::make_unique<EmulatedGraph>(*this, std::move(kernels));
  }

  const std::shared_ptr<Card> card_;
  std::atomic<int> sm_count_ = kSmCount;
  std::atomic<int64_t> moves_ = 0;
};

class EmulatedPlatform final : public Platform {
 public:
  explicit EmulatedPlatform(EmulatedGpus gpus) : gpus_(std::move(gpus)) {
    for (const int64_t bytes : gpus_.memory_bytes) cards_.push_back(std::make_shared<Card>(bytes));
  }

  std::string type() const override { return "GPU"; }

  absl::StatusOr<std::vector<PhysicalDevice>> Enumerate(bool) override {
    if (gpus_.max_delay.count() < 0 || gpus_.max_delay > std::chrono::minutes(1))
      return Invalid("the emulated GPUs' max_delay is ", gpus_.max_delay.count(),
                     " us. Give 0 to a minute.");
    std::vector<PhysicalDevice> devices;
    for (const int64_t bytes : gpus_.memory_bytes) {
      if (bytes < PhysicalDevice().page_bytes) {
        return Invalid("an emulated GPU was given ", bytes, " bytes. Give a size such as GiB(16).");
      }
      devices.push_back(
          {.model = "emulated GPU",
           .uuid = absl::StrFormat("GPU-00000000-0000-0000-0000-%012x", devices.size()),
           .memory_bytes = bytes,
           .sm_count = kSmCount,
           .sm_granularity = kSmGranularity,
           .sm_groups = kSmGroups,
           .emulated = true});
    }
    return devices;
  }

  absl::StatusOr<Backend> Open(const PhysicalDevice& physical,
                               const LogicalDevice& logical) override {
    const std::shared_ptr<Card>& card = cards_[physical.index];
    const uint64_t seed = gpus_.seed * kMaxVirtualDevices + logical.index;
    return Backend{std::make_shared<EmulatedBackend>(card, gpus_.max_delay, seed)};
  }

  absl::Status AssignCompute(const PhysicalDevice& physical, const ComputeShares& shares) override {
    return cards_[physical.index]->partition.Assign(shares);
  }

  DeviceStats Telemetry(const PhysicalDevice& physical) override {
    const HostMemory& memory = cards_[physical.index]->memory;
    const size_t used = memory.used;
    return {{"memory.used (MB)", used >> 20}, {"memory.free (MB)", (memory.capacity - used) >> 20}};
  }

 private:
  const EmulatedGpus gpus_;
  std::vector<std::shared_ptr<Card>> cards_;
};

}  // namespace
}  // namespace internal

std::shared_ptr<Platform> MakeEmulatedPlatform(EmulatedGpus gpus) {
  return std::make_shared<internal::EmulatedPlatform>(std::move(gpus));
}

Backend MakeHostBackend(const PhysicalDevice& physical) {
  auto memory = std::make_shared<internal::HostMemory>(physical.memory_bytes, physical.page_bytes);
  return {std::make_shared<internal::QueuedBackend>(internal::MakeHostPages(std::move(memory)))};
}

}  // namespace tessera
