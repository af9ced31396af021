// The address space of one pool: which bytes are taken, free, or without a page behind them.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tessera/device/memory/buffer.h"
#include "tessera/device/memory/page_source.h"
#include "tessera/device/memory/pool_stats.h"

namespace tessera::internal {

struct AddressRange;
class Event;

// A contiguous range of a pool's addresses. A taken block is also the Buffer of its tensors.
struct Block : Buffer {
  // A withdrawn block is free, but is about to be unmapped.
  enum class State { kTaken, kFree, kWithdrawn, kUnmapped };

  bool is_small() const { return size <= PoolStats::kSmallBytes; }

  size_t size = 0;

  // The pool's fields, for a taken block.
  size_t requested = 0;  // 0 unless a tensor holds it.
  std::string_view owner{};
  Block* next_cached = nullptr;
  std::vector<std::shared_ptr<Event>> guards{};

  // The arena's fields.
  State state = State::kUnmapped;
  AddressRange* range = nullptr;
  Block* before = nullptr;
  Block* after = nullptr;
};

struct AddressRange {
  size_t size = 0;
  Block* first = nullptr;
  std::vector<int> small_blocks{};  // For each page, how many small taken blocks touch it.
};

// A best-fit allocator with coalescing. Streams, limits and locking are left to Pool. A "spare"
// page is one that has been acquired from the device but is not mapped.
class Arena {
 public:
  Arena(PageSource& pages, size_t page_bytes, PoolStats& stats);
  ~Arena();

  // Takes `size` mapped bytes, or returns null.
  Block* Take(size_t size);
  void Give(Block* block);

  // The spare bytes that Extend(size) would use.
  size_t BytesToExtend(size_t size) const;
  // Maps spare pages so that Take(size) succeeds.
  absl::Status Extend(size_t size);
  // Takes up to `bytes` of wholly free pages off the free list. Unmap or Restore must follow.
  std::vector<Block*> WithdrawIdle(size_t bytes);
  // Unmaps the withdrawn blocks, which makes their pages spare. Returns the bytes unmapped.
  size_t Unmap(const std::vector<Block*>& withdrawn);
  void Restore(const std::vector<Block*>& withdrawn);

  // Takes spare pages from the device, and gives them back.
  absl::Status Acquire(size_t bytes);
  void Release(size_t bytes);

  size_t RoundUpToPages(size_t bytes) const { return RoundDownToPages(bytes + page_ - 1); }
  size_t RoundDownToPages(size_t bytes) const { return bytes / page_ * page_; }
  size_t page_bytes() const { return page_; }
  size_t held_bytes() const { return held_; }
  size_t spare_bytes() const { return spare_; }
  size_t IdleBytes() const;
  void ForEachTaken(absl::FunctionRef<void(const Block&)> visit) const;

 private:
  struct BySize {
    using is_transparent = void;
    bool operator()(const Block* a, const Block* b) const {
      return a->size != b->size ? a->size < b->size : a->address < b->address;
    }
    bool operator()(const Block* a, size_t size) const { return a->size < size; }
  };
  struct MappingSite {
    Block* unmapped = nullptr;
    size_t bytes_to_map = 0;
  };

  size_t HeadBytes(const Block& block) const;
  size_t WholePageBytes(const Block& block) const;
  size_t Padding(const Block& block, size_t size) const;
  MappingSite FindMappingSite(size_t size) const;
  absl::StatusOr<Block*> AddRange(size_t bytes);

  void List(Block* block);
  void Unlist(Block* block);
  Block* Carve(Block* block, size_t offset, size_t size);
  void Merge(Block* block, Block::State state);
  void CountSmall(const Block& block, int change);

  PageSource& pages_;
  const size_t page_;
  PoolStats& stats_;
  std::list<AddressRange> ranges_;
  std::set<Block*, BySize> free_;
  std::set<Block*, BySize> unmapped_;
  size_t held_ = 0;   // Taken from the device.
  size_t spare_ = 0;  // Held but not mapped.
};

}  // namespace tessera::internal
