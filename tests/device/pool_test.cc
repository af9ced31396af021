// Checks the pool against a simple model, with streams and pages that the test controls.
#include "tessera/device/pool.h"

#include <list>
#include <map>
#include <random>
#include <set>

#include "tessera/device/emulated/queued_stream.h"
#include "tessera/tests/support/matchers.h"

namespace tessera::internal {
namespace {

constexpr size_t kPage = size_t{2} << 20;

struct Span {
  bool Overlaps(const Span& other) const { return begin < other.end && other.begin < end; }
  char* begin;
  char* end;
};

struct ManualEvent : Event {
  bool IsDone() override { return done; }
  absl::Status Wait() override {
    return absl::InternalError("the pool must not block on an event");
  }
  bool done = false;
  bool awaited = false;  // The pool's own stream is ordered after it.
};

// What the device would be doing.
struct Model {
  std::set<char*> mapped;
  size_t held = 0;
  std::vector<Span> queued;  // Touched by the pool's own stream, which has not been waited for.
  std::list<std::pair<Span, std::shared_ptr<ManualEvent>>> foreign;
};

class ModelStream : public QueuedStream {
 public:
  explicit ModelStream(Model& model) : model_(model) {}
  bool IsIdle() override { return model_.queued.empty(); }
  absl::Status WaitFor(const std::shared_ptr<Event>& event) override {
    static_cast<ManualEvent&>(*event).awaited = true;
    return absl::OkStatus();
  }
  absl::Status Synchronize() override {
    model_.queued.clear();
    for (auto& [span, event] : model_.foreign) event->done |= event->awaited;
    return absl::OkStatus();
  }

 private:
  Model& model_;
};

class ModelPages : public PageSource {
 public:
  explicit ModelPages(Model& model) : model_(model) {}
  absl::StatusOr<char*> ReserveRange(size_t bytes) override {
    return reinterpret_cast<char*>(std::exchange(next_, next_ + bytes + kPage));
  }
  void FreeRange(char*, size_t) override {}
  absl::Status Acquire(size_t bytes) override { return model_.held += bytes, absl::OkStatus(); }
  void Release(size_t bytes) override {
    model_.held -= bytes;
    EXPECT_LE(model_.mapped.size() * kPage, model_.held);
  }
  absl::Status Map(char* address, size_t bytes) override {
    for (size_t i = 0; i < bytes; i += kPage) EXPECT_TRUE(model_.mapped.insert(address + i).second);
    EXPECT_LE(model_.mapped.size() * kPage, model_.held);
    return absl::OkStatus();
  }
  void Unmap(char* address, size_t bytes) override {
    for (size_t i = 0; i < bytes; i += kPage) EXPECT_EQ(model_.mapped.erase(address + i), 1);
    const Span pages = {address, address + bytes};
    for (const Span& span : model_.queued) EXPECT_FALSE(span.Overlaps(pages));
    for (auto& [span, event] : model_.foreign) EXPECT_TRUE(event->done || !span.Overlaps(pages));
  }
  size_t FreeDeviceBytes() override { return 0; }
  const void* device_id() const override { return this; }

 private:
  Model& model_;
  uintptr_t next_ = uintptr_t{1} << 40;
};

class PoolProperty : public testing::TestWithParam<int> {
 protected:
  static constexpr size_t kLimit = 64 << 20;
  static constexpr size_t kReserve = 8 << 20;

  static Span SpanOf(const Block* block) { return {block->address, block->address + block->size}; }

  void Allocate() {
    const size_t scales[] = {300, 70000, 3 << 20, 20 << 20};
    const size_t bytes =
        random_() % 5 == 0 ? kPage * (1 + random_() % 4) : 1 + random_() % scales[random_() % 4];
    absl::Status status;
    Block* block = pool_->Allocate(bytes, "test", status);
    if (block == nullptr) {
      EXPECT_FAILS(status, kResourceExhausted, "out of memory");
      // It may only fail for want of whole pages.
      std::set<uintptr_t> touched;
      for (const auto& [live, requested] : live_) {
        for (size_t at = 0; at < live->size + kPage; at += kPage) {
          touched.insert(reinterpret_cast<uintptr_t>(live->address + std::min(at, live->size - 1)) /
                         kPage);
        }
      }
      EXPECT_GT(touched.size() + (bytes + kPage - 1) / kPage, kLimit / kPage);
      ++failures_;
      return;
    }
    const Span span = SpanOf(block);
    EXPECT_GE(block->size, bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(span.begin) % Pool::kAlignment, 0);
    for (char* page = span.begin - reinterpret_cast<uintptr_t>(span.begin) % kPage; page < span.end;
         page += kPage) {
      EXPECT_TRUE(model_.mapped.contains(page));
    }
    for (const auto& [live, requested] : live_) EXPECT_FALSE(SpanOf(live).Overlaps(span));
    for (auto& [used, event] : model_.foreign)
      EXPECT_TRUE(event->done || event->awaited || !used.Overlaps(span));
    live_.emplace_back(block, bytes);
    model_.queued.push_back(span);
    total_ += block->size;
  }

  void CheckCounters() {
    size_t allocated = 0;
    size_t requested = 0;
    for (const auto& [block, bytes] : live_) allocated += block->size, requested += bytes;
    peak_ = std::max(peak_, allocated);
    DeviceStats stats = pool_->Stats().ToMap();
    EXPECT_EQ(stats["allocation.all.current"], live_.size());
    EXPECT_EQ(stats["allocated_bytes.all.current"], allocated);
    EXPECT_EQ(stats["allocated_bytes.all.peak"], peak_);
    EXPECT_EQ(stats["allocated_bytes.all.freed"], total_ - allocated);
    EXPECT_EQ(stats["requested_bytes.all.current"], requested);
    EXPECT_EQ(stats["reserved_bytes.all.current"], model_.held);
    EXPECT_EQ(
        stats["reserved_bytes.small_pool.current"] + stats["reserved_bytes.large_pool.current"],
        model_.held);
    EXPECT_GE(stats["reserved_bytes.small_pool.current"],
              stats["allocated_bytes.small_pool.current"]);
    EXPECT_LE(stats["active_bytes.all.current"] + stats["inactive_split_bytes.all.current"],
              model_.held);
    EXPECT_EQ(stats["num_ooms"], failures_);
    EXPECT_GE(model_.held, kReserve);
    EXPECT_LE(model_.held, kLimit);
  }

  void Step() {
    const unsigned choice = random_() % 100;
    const size_t victim = live_.empty() ? 0 : random_() % live_.size();
    if (choice < 45 || live_.empty()) {
      Allocate();
    } else if (choice < 82) {
      pool_->Free(live_[victim].first);
      live_.erase(live_.begin() + static_cast<ptrdiff_t>(victim));
    } else if (choice < 92) {
      model_.foreign.emplace_back(SpanOf(live_[victim].first), std::make_shared<ManualEvent>());
      pool_->Guard(live_[victim].first, model_.foreign.back().second);
    } else if (choice < 98) {
      for (auto& [span, event] : model_.foreign) event->done |= random_() % 3 == 0;
      model_.foreign.remove_if([](const auto& use) { return use.second->done; });
    } else {
      EXPECT_OK(pool_->Trim());
    }
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  Model model_;
  ModelStream stream_{model_};
  std::optional<Pool> pool_{std::in_place, "pool", std::make_unique<ModelPages>(model_), kPage,
                            stream_};
  std::vector<std::pair<Block*, size_t>> live_;
  size_t total_ = 0;
  size_t peak_ = 0;
  int failures_ = 0;
};

TEST_P(PoolProperty, AgreesWithTheModel) {
  ASSERT_OK(Pool::Locked(*pool_).SetBudget({kReserve, kLimit}));
  for (int step = 0; step < 2000 && !HasFailure(); ++step) {
    Step();
    CheckCounters();
  }
  EXPECT_GT(failures_, 0);
  for (const auto& [block, bytes] : live_) pool_->Free(block);
  for (auto& [span, event] : model_.foreign) event->done = true;
  ASSERT_OK(pool_->Trim());
  EXPECT_EQ(model_.held, kReserve);
  EXPECT_EQ(pool_->Stats().current(PoolStats::kInactiveSplit), 0);
  pool_.reset();
  EXPECT_EQ(model_.held, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PoolProperty, testing::Range(0, 8));

}  // namespace
}  // namespace tessera::internal
