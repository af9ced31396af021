#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace tessera::internal {

// Counts the changes to some state, so that data derived from that state can detect being stale.
class Revision {
 public:
  // A snapshot may outlive its Revision. Destroying the Revision counts as a change.
  class Snapshot {
   public:
    bool IsCurrent() const { return counter_->load(std::memory_order_acquire) == seen_; }

   private:
    friend class Revision;

    std::shared_ptr<const std::atomic<int64_t>> counter_;
    int64_t seen_ = 0;
  };

  Revision() = default;
  ~Revision() { Advance(); }
  Revision(const Revision&) = delete;
  // Assigning to the object that contains the Revision counts as a change.
  Revision& operator=(const Revision&) {  // NOLINT(bugprone-unhandled-self-assignment)
    Advance();
    return *this;
  }

  void Advance() { counter_->fetch_add(1, std::memory_order_release); }
  Snapshot Take() const {
    Snapshot snapshot;
    snapshot.counter_ = counter_;
    snapshot.seen_ = counter_->load(std::memory_order_acquire);
    return snapshot;
  }
  // Identifies this Revision. The value is not reused while any of its snapshots lives.
  const void* id() const { return counter_.get(); }

 private:
  const std::shared_ptr<std::atomic<int64_t>> counter_ = std::make_shared<std::atomic<int64_t>>();
};

}  // namespace tessera::internal
