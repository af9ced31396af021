#pragma once

#include <any>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tessera/autodiff/trace.h"
#include "tessera/base/fork.h"

namespace tessera::internal {

struct CachedTrace {
  std::string signature;
  // The signature contains these objects' addresses. Holding them prevents the addresses' reuse.
  DeviceRef scope_device;
  std::vector<std::weak_ptr<VariableState>> variable_arguments;
  std::any result_structure;
  std::unique_ptr<Trace> trace;
};

// A Function's traces, by signature. One signature may have several traces, for threads in
// different states (see Assumptions::Require). Thread-safe.
class TraceCache : public std::enable_shared_from_this<TraceCache> {
 public:
  explicit TraceCache(size_t capacity) : capacity_(capacity) {}

  // Returns a trace that is valid on this thread now, or null. Drops the stale traces that it
  // finds.
  std::shared_ptr<const CachedTrace> Find(const std::string& signature);
  // If the cache is full, drops the least recently used trace.
  void Add(const std::shared_ptr<const CachedTrace>& trace);
  void Clear();

 private:
  class Entry;
  using Entries = std::list<std::shared_ptr<Entry>>;

  // A trace's result may hold the app's objects, whose destructors can run any code. So dropped
  // traces are collected here, and destroyed only after the mutex has been released.
  using Dropped = std::vector<std::shared_ptr<const CachedTrace>>;

  void Drop(Entry& entry, Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Evict(Entry& entry);

  const size_t capacity_;
  // Never held while allocating from a slice, because an allocation may call Evict.
  ForkSafeMutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // The most recently used first.
  absl::flat_hash_map<std::string, std::vector<Entry*>> by_signature_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal
