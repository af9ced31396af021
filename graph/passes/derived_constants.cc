#include "tessera/graph/passes/derived_constants.h"

#include <algorithm>
#include <map>

#include "absl/strings/escaping.h"
#include "tessera/base/fork.h"
#include "tessera/runtime/device.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {

// An entry's references to tensors are counted as held by a cache, because a trace must still be
// able to tell when the app has released a tensor.
struct DerivedConstants::Entry {
  Entry(std::string steps, std::vector<Tensor> first, Tensor made)
      : key(std::move(steps)), origins(std::move(first)), result(std::move(made)) {
    Count(1);
  }
  ~Entry() { Count(-1); }

  void Count(int change) const {
    for (const Tensor& origin : origins) CountCachedCopy(origin, change);
    CountCachedCopy(result, change);
  }

  // The chain of recipes from `origins` to `result`, which identifies the result without keeping
  // the intermediate tensors. Empty if the entry is not shared.
  const std::string key;
  // The key contains the addresses of these tensors. Holding them keeps other tensors from reusing
  // those addresses.
  const std::vector<Tensor> origins;
  const Tensor result;
};

namespace {

struct SharedEntries {
  ForkSafeMutex mutex;
  std::map<std::string, std::weak_ptr<const DerivedConstants::Entry>> by_key ABSL_GUARDED_BY(mutex);
  size_t sweep_at ABSL_GUARDED_BY(mutex) = 0;
};

SharedEntries& Shared() {
  static constinit MadeOnce<SharedEntries> shared;
  return shared.Get();
}

std::shared_ptr<const DerivedConstants::Entry> FindShared(const std::string& key) {
  SharedEntries& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  const auto found = shared.by_key.find(key);
  return found == shared.by_key.end() ? nullptr : found->second.lock();
}

void AddShared(const std::string& key,
               const std::shared_ptr<const DerivedConstants::Entry>& entry) {
  SharedEntries& shared = Shared();
  const std::lock_guard lock(shared.mutex);
  shared.by_key[key] = entry;
  if (shared.by_key.size() < shared.sweep_at) return;
  std::erase_if(shared.by_key, [](const auto& item) { return item.second.expired(); });
  shared.sweep_at = 2 * shared.by_key.size();
}

}  // namespace

std::string DerivedConstants::KeyOf(std::string recipe, const std::vector<Tensor>& sources,
                                    std::vector<Tensor>& origins) const {
  constexpr size_t kLongestKey = 4096;
  if (recipe.empty()) return "";
  for (const Tensor& source : sources) {
    const TensorView& view = ViewOf(source);
    const auto earlier = entries_.find(IdentityOf(source));
    if (view.is_host_scalar) {
      absl::StrAppend(&recipe, " ", DTypeName(view.dtype), "=",
                      absl::BytesToHexString({view.as<char>(), view.bytes()}));
    } else if (earlier != entries_.end() && !earlier->second->key.empty()) {
      absl::StrAppend(&recipe, " (", earlier->second->key, ")");
      std::ranges::copy(earlier->second->origins, std::back_inserter(origins));
    } else {
      absl::StrAppend(&recipe, " ", reinterpret_cast<uintptr_t>(IdentityOf(source)));
      origins.push_back(source);
    }
  }
  // The key names the device, because a constant with no origins would otherwise match on all.
  absl::StrAppend(&recipe, " on ", reinterpret_cast<uintptr_t>(&device_));
  if (recipe.size() <= kLongestKey) return recipe;
  origins.clear();
  return "";
}

Tensor DerivedConstants::Get(std::string recipe, const std::vector<Tensor>& sources, size_t bytes,
                             absl::FunctionRef<Tensor()> make) {
  if (!std::ranges::all_of(sources, IsIssued)) return {};
  std::vector<Tensor> origins;
  recipe = KeyOf(std::move(recipe), sources, origins);
  std::shared_ptr<const Entry> entry = recipe.empty() ? nullptr : FindShared(recipe);
  if (entry == nullptr) {
    if (bytes > allowance_) {
      lacked_room_ = true;
      return {};
    }
    allowance_ -= bytes;
    const ScopedThreadState isolated;
    const OnDevice on_its_device(&device_);
    const int64_t ooms_before = device_.pool().Stats().ooms;
    Tensor made = make();
    if (!made.status().ok()) {
      if (device_.pool().Stats().ooms == ooms_before) {
        status_.Update(made.status());
      } else {
        lacked_room_ = true;
      }
      return {};
    }
    entry = std::make_shared<Entry>(recipe, std::move(origins), std::move(made));
    if (!recipe.empty()) AddShared(recipe, entry);
  }
  entries_[IdentityOf(entry->result)] = entry;
  return entry->result;
}

std::vector<std::shared_ptr<const DerivedConstants::Entry>> DerivedConstants::Keep(
    const std::vector<const Tensor*>& used) const {
  std::vector<std::shared_ptr<const Entry>> kept;
  for (const Tensor* tensor : used) {
    const auto found = entries_.find(IdentityOf(*tensor));
    if (found != entries_.end()) kept.push_back(found->second);
  }
  return kept;
}

}  // namespace tessera::internal
