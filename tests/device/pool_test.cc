// Checks the pool against a simple model, with streams and pages that the test controls.
#include "tessera/device/memory/pool.h"

#include <algorithm>
#include <list>
#include <map>
#include <random>
#include <set>

#include "tessera/device/backend.h"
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

class ModelStream : public Stream {
 public:
  explicit ModelStream(Model& model) : model_(model) {}
  absl::Status CopyFromHost(void*, const void*, size_t) override { return Unused(); }
  absl::Status CopyToHost(void*, const void*, size_t) override { return Unused(); }
  absl::Status CopyFrom(Stream&, void*, const void*, size_t) override { return Unused(); }
  absl::StatusOr<std::shared_ptr<Event>> Record() override { return Unused(); }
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
  static absl::Status Unused() { return absl::InternalError("a pool on its own never calls this"); }

  Model& model_;
};

class ModelPages : public PageSource {
 public:
  explicit ModelPages(Model& model) : model_(model) {}
  absl::StatusOr<char*> ReserveRange(size_t bytes) override {
    return reinterpret_cast<char*>(std::exchange(next_, next_ + bytes + kPage));
  }
  void FreeRange(char*, size_t) override {}
  absl::Status Acquire(size_t bytes) override {
    model_.held += bytes;
    return absl::OkStatus();
  }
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

  static size_t SizeOf(const BufferRef& buffer) { return static_cast<Block*>(buffer.get())->size; }
  static Span SpanOf(const BufferRef& buffer) {
    return {buffer.address(), buffer.address() + SizeOf(buffer)};
  }

  void Allocate() {
    const size_t scales[] = {300, 70000, 3 << 20, 20 << 20};
    const size_t bytes =
        random_() % 5 == 0 ? kPage * (1 + random_() % 4) : 1 + random_() % scales[random_() % 4];
    absl::Status status;
    const BufferRef block = pool_->Allocate(bytes, "test", status);
    if (!block) {
      EXPECT_FAILS(status, kResourceExhausted, "out of memory");
      // It may only fail for want of whole pages.
      std::set<uintptr_t> touched;
      for (const auto& [live, requested] : live_) {
        for (size_t at = 0; at < SizeOf(live) + kPage; at += kPage) {
          touched.insert(
              reinterpret_cast<uintptr_t>(live->address + std::min(at, SizeOf(live) - 1)) / kPage);
        }
      }
      EXPECT_GT(touched.size() + (bytes + kPage - 1) / kPage, kLimit / kPage);
      ++failures_;
      return;
    }
    const Span span = SpanOf(block);
    EXPECT_GE(SizeOf(block), bytes);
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
    total_ += SizeOf(block);
  }

  void CheckCounters() {
    size_t allocated = 0;
    size_t requested = 0;
    for (const auto& [block, bytes] : live_) {
      allocated += SizeOf(block);
      requested += bytes;
    }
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
  std::shared_ptr<Pool> pool_ = Pool::Create("pool", std::make_shared<ModelPages>(model_), kPage,
                                             std::make_shared<ModelStream>(model_));
  std::vector<std::pair<BufferRef, size_t>> live_;
  size_t total_ = 0;
  size_t peak_ = 0;
  int failures_ = 0;
};

TEST_P(PoolProperty, AgreesWithTheModel) {
  ASSERT_OK(pool_->SetBudget({kReserve, kLimit}));
  for (int step = 0; step < 2000 && !HasFailure(); ++step) {
    Step();
    CheckCounters();
  }
  EXPECT_GT(failures_, 0);
  live_.clear();
  for (auto& [span, event] : model_.foreign) event->done = true;
  ASSERT_OK(pool_->Trim());
  EXPECT_EQ(model_.held, kReserve);
  EXPECT_EQ(pool_->Stats().current(PoolStats::kInactiveSplit), 0);
  pool_.reset();
  EXPECT_EQ(model_.held, 0);
}

TEST_P(PoolProperty, GivesALoopTheSameAddressesWhateverTheOrderOfItsFrees) {
  ASSERT_OK(pool_->SetBudget({kReserve, kLimit}));
  std::set<std::vector<char*>> seen;
  for (int turn = 0; turn < 20; ++turn) {
    std::vector<BufferRef> blocks;
    std::vector<char*> addresses;
    for (const size_t bytes : {4, 512, 400000, 12, 512, 400000, 100, 512}) {
      blocks.push_back(pool_->TryAllocate(bytes, "test"));
      addresses.push_back(blocks.back().address());
    }
    seen.insert(addresses);
    std::ranges::shuffle(blocks, random_);
  }
  EXPECT_EQ(seen.size(), 1);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PoolProperty, testing::Range(0, 8));

}  // namespace
}  // namespace tessera::internal
