#include "tessera/autodiff/trace_cache.h"

#include <algorithm>

namespace tessera::internal {

// Lets a slice that is short of memory drop a trace to free the trace's constants.
class TraceCache::Entry final : public Evictable {
 public:
  Entry(std::weak_ptr<TraceCache> cache, std::shared_ptr<const CachedTrace> held)
      : Evictable(Cost::kRetrace), cached(std::move(held)), cache_(std::move(cache)) {}

  bool Evict() override {
    const std::shared_ptr<TraceCache> cache = cache_.lock();
    return cache != nullptr && cache->Evict(*this);
  }

  // Null once the entry has been dropped. The cache's mutex guards it.
  std::shared_ptr<const CachedTrace> cached;
  Entries::iterator position;

 private:
  const std::weak_ptr<TraceCache> cache_;
};

std::shared_ptr<const CachedTrace> TraceCache::Find(const std::string& signature) {
  Dropped dropped;
  const std::lock_guard lock(mutex_);
  for (size_t i = 0;;) {
    const auto found = by_signature_.find(signature);
    if (found == by_signature_.end() || i == found->second.size()) return nullptr;
    Entry& entry = *found->second[i];
    if (entry.cached->trace->IsStale()) {
      Drop(entry, dropped);
    } else if (entry.cached->trace->IsValidOnThisThread()) {
      entries_.splice(entries_.begin(), entries_, entry.position);
      entry.MarkUsed();
      return entry.cached;
    } else {
      ++i;
    }
  }
}

void TraceCache::Add(const std::shared_ptr<const CachedTrace>& trace) {
  const auto entry = std::make_shared<Entry>(weak_from_this(), trace);
  entry->MarkUsed();
  Dropped dropped;
  {
    const std::lock_guard lock(mutex_);
    entry->position = entries_.insert(entries_.begin(), entry);
    by_signature_[trace->signature].push_back(entry.get());
    if (entries_.size() > capacity_) Drop(*entries_.back(), dropped);
  }
  for (Device* device : trace->trace->DevicesOfConstants()) device->pool().caches().Add(entry);
}

void TraceCache::Clear() {
  Dropped dropped;
  const std::lock_guard lock(mutex_);
  while (!entries_.empty()) Drop(*entries_.front(), dropped);
}

void TraceCache::Drop(Entry& entry, Dropped& dropped) {
  const auto siblings = by_signature_.find(entry.cached->signature);
  std::erase(siblings->second, &entry);
  if (siblings->second.empty()) by_signature_.erase(siblings);
  dropped.push_back(std::move(entry.cached));
  entries_.erase(entry.position);
}

bool TraceCache::Evict(Entry& entry) {
  Dropped dropped;
  const std::lock_guard lock(mutex_);
  if (entry.cached == nullptr || !entry.cached->trace->IsSoleOwnerOfAConstant()) return false;
  Drop(entry, dropped);
  return true;
}

}  // namespace tessera::internal
