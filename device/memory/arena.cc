#include "tessera/device/memory/arena.h"

#include <algorithm>

#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

using State = Block::State;

constexpr size_t kLeastRangeBytes = size_t{1} << 30;

size_t OffsetOf(const Block& block) { return block.address - block.range->first->address; }

// Cuts `block` in two and returns the second part.
Block* Split(Block* block, size_t offset) {
  auto* rest = new Block;
  rest->address = block->address + offset;
  rest->size = block->size - offset;
  rest->state = block->state;
  rest->range = block->range;
  rest->before = block;
  rest->after = block->after;
  if (rest->after != nullptr) rest->after->before = rest;
  block->after = rest;
  block->size = offset;
  return rest;
}

void AbsorbNext(Block* block) {
  const Block* next = block->after;
  block->size += next->size;
  block->after = next->after;
  if (block->after != nullptr) block->after->before = block;
  delete next;
}

}  // namespace

Arena::Arena(PageSource& pages, size_t page_bytes, PoolStats& stats)
    : pages_(pages), page_(page_bytes), stats_(stats) {}

Arena::~Arena() {
  Unmap(WithdrawIdle(held_));
  Release(spare_);
  for (const AddressRange& range : ranges_) {
    pages_.FreeRange(range.first->address, range.size);
    for (const Block* block = range.first; block != nullptr;) {
      delete std::exchange(block, block->after);
    }
  }
}

// The bytes before the block's first page boundary.
size_t Arena::HeadBytes(const Block& block) const {
  return std::min(block.size, RoundUpToPages(OffsetOf(block)) - OffsetOf(block));
}

size_t Arena::WholePageBytes(const Block& block) const {
  return RoundDownToPages(block.size - HeadBytes(block));
}

// The bytes to skip at the start of `block`. A request for a whole number of pages is aligned to a
// page, so that freeing it leaves all of those pages idle.
size_t Arena::Padding(const Block& block, size_t size) const {
  return size >= page_ && size % page_ == 0 ? HeadBytes(block) : 0;
}

void Arena::List(Block* block) {
  (block->state == State::kFree ? free_ : unmapped_).insert(block);
  if (const auto split = static_cast<int64_t>(block->size - WholePageBytes(*block))) {
    stats_.Add(PoolStats::kInactiveSplit, block->is_small(), 1);
    stats_.Add(PoolStats::kInactiveSplitBytes, block->is_small(), split);
  }
}

void Arena::Unlist(Block* block) {
  (block->state == State::kFree ? free_ : unmapped_).erase(block);
  if (const auto split = static_cast<int64_t>(block->size - WholePageBytes(*block))) {
    stats_.Subtract(PoolStats::kInactiveSplit, block->is_small(), 1);
    stats_.Subtract(PoolStats::kInactiveSplitBytes, block->is_small(), split);
  }
}

// Cuts a part out of a free or unmapped block and returns it, on no list. The pieces before and
// after that part go back on the block's list.
Block* Arena::Carve(Block* block, size_t offset, size_t size) {
  Unlist(block);
  if (offset > 0) {
    block = Split(block, offset);
    List(block->before);
  }
  if (block->size > size) List(Split(block, size));
  return block;
}

// Gives an unlisted block a new state, merges it with neighbours in that state, and lists the
// result.
void Arena::Merge(Block* block, State state) {
  block->state = state;
  if (block->after != nullptr && block->after->state == state) {
    Unlist(block->after);
    AbsorbNext(block);
  }
  if (block->before != nullptr && block->before->state == state) {
    block = block->before;
    Unlist(block);
    AbsorbNext(block);
  }
  List(block);
}

void Arena::CountSmall(const Block& block, int change) {
  if (!block.is_small()) return;
  const size_t last = (OffsetOf(block) + block.size - 1) / page_;
  for (size_t page = OffsetOf(block) / page_; page <= last; ++page) {
    const int count = block.range->small_blocks[page] += change;
    if (count == 0 || count == change) {
      stats_.Reclassify(PoolStats::kReservedBytes, count > 0, static_cast<int64_t>(page_));
    }
  }
}

Block* Arena::Take(size_t size) {
  for (auto fit = free_.lower_bound(size); fit != free_.end(); ++fit) {
    const size_t padding = Padding(**fit, size);
    if ((*fit)->size - padding < size) continue;
    Block* block = Carve(*fit, padding, size);
    block->state = State::kTaken;
    CountSmall(*block, 1);
    return block;
  }
  return nullptr;
}

void Arena::Give(Block* block) {
  CountSmall(*block, -1);
  Merge(block, State::kFree);
}

Arena::MappingSite Arena::FindMappingSite(size_t size) const {
  MappingSite best = {nullptr, RoundUpToPages(size)};
  for (Block* gap : unmapped_) {
    const Block* lead = gap->before;
    const bool usable = lead != nullptr && lead->state == State::kFree;
    const size_t have = usable ? std::min(size, lead->size - Padding(*lead, size)) : 0;
    const size_t missing = RoundUpToPages(size - have);
    if (missing <= gap->size && (best.unmapped == nullptr || missing < best.bytes_to_map)) {
      best = {gap, missing};
    }
  }
  return best;
}

size_t Arena::BytesToExtend(size_t size) const { return FindMappingSite(size).bytes_to_map; }

absl::StatusOr<Block*> Arena::AddRange(size_t bytes) {
  size_t size = 0;  // Doubling keeps the ranges few.
  for (const AddressRange& range : ranges_) size += range.size;
  size = RoundUpToPages(std::max({size, bytes, kLeastRangeBytes}));
  absl::StatusOr<char*> address = pages_.ReserveRange(size);
  if (!address.ok()) address = pages_.ReserveRange(size = bytes);
  TESSERA_RETURN_IF_ERROR(address.status());
  AddressRange& range = ranges_.emplace_back();
  range = {size, new Block, std::vector<int>(size / page_)};
  range.first->address = *address;
  range.first->size = size;
  range.first->range = &range;
  List(range.first);
  return range.first;
}

absl::Status Arena::Extend(size_t size) {
  MappingSite site = FindMappingSite(size);
  if (site.bytes_to_map == 0) return absl::OkStatus();
  if (site.unmapped == nullptr) {
    TESSERA_ASSIGN_OR_RETURN(site.unmapped, AddRange(site.bytes_to_map));
  }
  TESSERA_RETURN_IF_ERROR(pages_.Map(site.unmapped->address, site.bytes_to_map));
  spare_ -= site.bytes_to_map;
  Merge(Carve(site.unmapped, 0, site.bytes_to_map), State::kFree);
  return absl::OkStatus();
}

std::vector<Block*> Arena::WithdrawIdle(size_t bytes) {
  // The smallest blocks go first, because large ones are the likeliest to serve a later request
  // without remapping.
  const std::vector<Block*> candidates(free_.lower_bound(page_), free_.end());
  std::vector<Block*> withdrawn;
  size_t done = 0;
  for (Block* block : candidates) {
    if (done >= bytes) break;
    const size_t whole = WholePageBytes(*block);
    const size_t size = std::min(whole, RoundUpToPages(bytes - done));
    if (size == 0) continue;
    Block* pages = Carve(block, HeadBytes(*block) + whole - size, size);
    pages->state = State::kWithdrawn;
    withdrawn.push_back(pages);
    done += size;
  }
  return withdrawn;
}

size_t Arena::Unmap(const std::vector<Block*>& withdrawn) {
  size_t bytes = 0;
  for (Block* block : withdrawn) {
    pages_.Unmap(block->address, block->size);
    bytes += block->size;
    Merge(block, State::kUnmapped);
  }
  spare_ += bytes;
  return bytes;
}

void Arena::Restore(const std::vector<Block*>& withdrawn) {
  for (Block* block : withdrawn) Merge(block, State::kFree);
}

absl::Status Arena::Acquire(size_t bytes) {
  TESSERA_RETURN_IF_ERROR(pages_.Acquire(bytes));
  held_ += bytes;
  spare_ += bytes;
  ++stats_.device_allocs;
  stats_.Add(PoolStats::kReservedBytes, false, static_cast<int64_t>(bytes));
  return absl::OkStatus();
}

void Arena::Release(size_t bytes) {
  if (bytes == 0) return;
  pages_.Release(bytes);
  held_ -= bytes;
  spare_ -= bytes;
  ++stats_.device_frees;
  stats_.Subtract(PoolStats::kReservedBytes, false, static_cast<int64_t>(bytes));
}

size_t Arena::IdleBytes() const {
  size_t bytes = 0;
  for (auto block = free_.lower_bound(page_); block != free_.end(); ++block) {
    bytes += WholePageBytes(**block);
  }
  return bytes;
}

void Arena::ForEachTaken(absl::FunctionRef<void(const Block&)> visit) const {
  for (const AddressRange& range : ranges_) {
    for (const Block* block = range.first; block != nullptr; block = block->after) {
      if (block->state == State::kTaken) visit(*block);
    }
  }
}

}  // namespace tessera::internal
