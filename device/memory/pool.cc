// Pool: allocating and freeing blocks. Everything that may wait is in pool_reclaim.cc.
#include "tessera/device/memory/pool.h"

#include <algorithm>
#include <vector>

#include "tessera/base/status.h"
#include "tessera/config/units.h"

namespace tessera::internal {
namespace {

std::string Bytes(size_t bytes) { return FormatBytes(static_cast<int64_t>(bytes)); }

bool DropDoneGuards(Block& block) {
  std::erase_if(block.guards, [](const auto& event) { return event->IsDone(); });
  return block.guards.empty();
}

// Removes and returns the lowest-addressed of the first 16 blocks of a list that is not empty. For
// a list no longer than that, the choice does not depend on the order in which blocks were freed.
Block* UnlinkLowest(Block*& head) {
  constexpr int kMostExamined = 16;
  Block** lowest = &head;
  Block** link = &head->next_cached;
  for (int examined = 1; examined < kMostExamined && *link != nullptr; ++examined) {
    if ((*link)->address < (*lowest)->address) lowest = link;
    link = &(*link)->next_cached;
  }
  return std::exchange(*lowest, (*lowest)->next_cached);
}

}  // namespace

Pool::Pool(std::string name, std::shared_ptr<PageSource> pages, size_t page_bytes,
           std::shared_ptr<Stream> stream)
    : discards_(pages->wants_discards()),
      pages_(std::move(pages)),
      stream_(std::move(stream)),
      arena_(*pages_, page_bytes, stats_),
      name_(std::move(name)) {}

Pool::~Pool() {
  ReclaimGuarded();
  stream_->Synchronize().IgnoreError();
  Collect();
}

void Pool::Guard(const BufferRef& buffer, std::shared_ptr<Event> event) {
  auto& block = static_cast<Block&>(*buffer.get());
  const std::lock_guard lock(lock_);
  // Pruning only when the list is full keeps the cost of a guard constant.
  if (block.guards.size() == block.guards.capacity()) DropDoneGuards(block);
  block.guards.push_back(std::move(event));
}

void Pool::FreeUncached(Block* block) {
  TakeBack(block, block->is_small());
  if (block->guards.empty()) {
    Recycle(block);
  } else {
    guarded_.push_back(block);
  }
}

void Pool::Recycle(Block* block) {
  if (block->size <= kLargestCached) {
    Cache(block);
    return;
  }
  CountInactive(block->is_small(), block->size);
  arena_.Give(block);
}

// Returns the cached blocks, and the freed blocks whose guards are done, to the arena, which merges
// them.
void Pool::Collect() {
  std::erase_if(guarded_, [&](Block* block) {
    const bool done = DropDoneGuards(*block);
    if (done) Recycle(block);
    return done;
  });
  for (Block*& head : cache_) {
    while (head != nullptr) {
      CountCached<-1>(head->size);
      arena_.Give(std::exchange(head, head->next_cached));
    }
  }
}

Pool::Attempt Pool::MakeSpare(size_t bytes) {
  if (bytes <= arena_.spare_bytes()) return {};
  const size_t missing = bytes - arena_.spare_bytes();
  if (arena_.held_bytes() + missing > MostPages(budget_.limit)) {
    return {.shortage = Shortage::kFragmented, .missing_bytes = missing};
  }
  absl::Status status = arena_.Acquire(missing);
  if (status.ok()) return {};
  if (absl::IsResourceExhausted(status)) {
    return {.shortage = Shortage::kDeviceFull, .missing_bytes = missing};
  }
  return {.shortage = Shortage::kDeviceError, .error = std::move(status)};
}

// Serves the request from free blocks or from new pages. Never waits.
Pool::Attempt Pool::Find(Request request) {
  const size_t size = RoundUp(request.bytes);
  while (!guarded_.empty() && DropDoneGuards(*guarded_.front())) {
    Recycle(guarded_.front());
    guarded_.pop_front();
  }
  Block* block = nullptr;
  if (size <= kLargestCached && cache_[size / kAlignment] != nullptr && IsWithinLimit(size)) {
    block = UnlinkLowest(cache_[size / kAlignment]);
    CountCached<-1>(size);
  } else if (IsWithinLimit(size)) {
    block = arena_.Take(size);
  }
  if (block == nullptr) {
    Collect();
    if (!IsWithinLimit(size)) return {.shortage = Shortage::kLimit};
    block = arena_.Take(size);
  }
  if (block == nullptr) {
    Attempt attempt = MakeSpare(arena_.BytesToExtend(size));
    if (attempt.shortage != Shortage::kNone) return attempt;
    if (absl::Status status = arena_.Extend(size); !status.ok()) {
      return {.shortage = Shortage::kDeviceError, .error = std::move(status)};
    }
    block = arena_.Take(size);
  }
  block->pool = this;
  return {.buffer = HandOut(block, block->is_small(), request)};
}

BufferRef Pool::AllocateUncached(std::unique_lock<SpinLock> lock, Request request,
                                 absl::Status* error) {
  Attempt attempt = Find(request);
  if (attempt.buffer) return std::move(attempt.buffer);
  if (error != nullptr) ++stats_.alloc_retries;
  lock.unlock();
  attempt = MakeRoom(request, std::move(attempt));
  if (attempt.buffer || error == nullptr) return std::move(attempt.buffer);
  lock.lock();
  *error = DescribeShortage(request, attempt);
  if (absl::IsResourceExhausted(*error)) ++stats_.ooms;
  return {};
}

absl::Status Pool::DescribeShortage(Request request, const Attempt& attempt) {
  std::string remedy = "Free tensors, or raise its memory_limit.";
  if (attempt.shortage == Shortage::kFragmented) {
    remedy = "Its free bytes share pages with live blocks. " + remedy;
  } else if (attempt.shortage == Shortage::kDeviceFull) {
    remedy = absl::StrCat("The physical device has only ", Bytes(pages_->FreeDeviceBytes()),
                          " free, and ", Bytes(attempt.missing_bytes), " more is needed. Free ",
                          "memory in other slices or processes, or hold it in advance with ",
                          "memory_reserve.");
  } else if (attempt.shortage == Shortage::kDeviceError) {
    if (!absl::IsResourceExhausted(attempt.error)) return At(name_, attempt.error);
    remedy = attempt.error.message();
  }
  const size_t in_use = stats_.current(PoolStats::kActiveBytes);
  return Exhausted(name_, " is out of memory: ", request.owner, " asked for ",
                   Bytes(RoundUp(request.bytes)), ", with ", Bytes(in_use), " in use, ",
                   Bytes(arena_.held_bytes() + external_bytes_ - in_use), " cached and ",
                   Bytes(budget_.limit), " allowed. ", DescribeLiveBlocks(), " ", remedy);
}

std::string Pool::DescribeLiveBlocks() const {
  std::vector<const Block*> live;
  arena_.ForEachTaken([&](const Block& block) {
    if (block.requested > 0) live.push_back(&block);
  });
  const std::string guests =
      external_bytes_ == 0 ? "" : absl::StrCat("Guests hold ", Bytes(external_bytes_), ". ");
  if (live.empty()) return guests + "No block is live.";
  const size_t shown = std::min<size_t>(live.size(), 5);
  std::ranges::partial_sort(live, live.begin() + static_cast<ptrdiff_t>(shown),
                            std::ranges::greater(), &Block::size);
  std::string text = absl::StrCat(guests, "Largest live blocks (", live.size(), " in all):");
  for (size_t i = 0; i < shown; ++i) {
    absl::StrAppend(&text, " ", Bytes(live[i]->requested), " from ", live[i]->owner,
                    i + 1 < shown ? "," : ".");
  }
  return text;
}

absl::Status Pool::CheckFits(size_t limit) {
  Collect();
  const size_t in_use = stats_.current(PoolStats::kActiveBytes);
  const size_t occupied = arena_.held_bytes() - arena_.spare_bytes() - arena_.IdleBytes();
  if (in_use <= limit && occupied <= MostPages(limit)) return absl::OkStatus();
  return Refused(name_, " has ", Bytes(in_use), " in use on ", Bytes(occupied), " of pages. ",
                 DescribeLiveBlocks(), guarded_.empty() ? "" : " A copy from it is still running.",
                 " Release those tensors first.");
}

size_t Pool::Headroom() {
  const std::lock_guard lock(lock_);
  const size_t in_use = stats_.current(PoolStats::kActiveBytes);
  return budget_.limit - std::min(budget_.limit, in_use);
}

Budget Pool::budget() {
  const std::lock_guard lock(lock_);
  return budget_;
}

PoolStats Pool::Stats() {
  const std::lock_guard lock(lock_);
  if (!guarded_.empty()) Collect();
  return stats_;
}

void Pool::ResetPeaks() {
  const std::lock_guard lock(lock_);
  stats_.ResetPeaks();
}

size_t Pool::FreeDeviceBytes() {
  const std::lock_guard lock(lock_);
  return pages_->FreeDeviceBytes();
}

}  // namespace tessera::internal
