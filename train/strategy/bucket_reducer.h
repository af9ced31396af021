#pragma once

#include <vector>

#include "tessera/collective/group.h"
#include "tessera/train/parameter.h"

namespace tessera::internal {

// Where each bucket begins among `parameters`. The last parameters, whose gradients a backward pass
// finishes first, are in the first bucket.
std::vector<size_t> PlanBuckets(const std::vector<Parameter>& parameters, int64_t bucket_bytes);

// Sums one step's gradients over a group. A bucket is reduced as soon as it and all earlier buckets
// are complete, so every replica issues the same collectives in the same order.
class BucketReducer {
 public:
  BucketReducer(const Group& group, const std::vector<size_t>& begins,
                std::vector<Tensor>& gradients)
      : group_(group),
        begins_(begins),
        gradients_(gradients),
        finished_(gradients.size()),
        unfinished_(gradients.size()),
        end_(gradients.size()) {}

  // Marks one gradient as complete. Once all are, `gradients` holds the sums, which may be pending.
  void Finish(size_t index);

 private:
  const Group& group_;
  const std::vector<size_t>& begins_;
  std::vector<Tensor>& gradients_;
  std::vector<bool> finished_;
  size_t unfinished_;  // All gradients from this index on are finished.
  size_t end_;         // Where the next bucket ends.
  size_t next_ = 0;
};

}  // namespace tessera::internal
