#pragma once

#include "tessera/train/trainer.h"

namespace tessera::internal {

// One epoch of a loader, for this process's replicas. Open computes every batch's row count in
// advance, so that uneven shards need no communication during the epoch.
class Feed {
 public:
  // Every process must call this. `pass` gives the seed, the epoch and the first batch.
  static absl::StatusOr<Feed> Open(const Strategy& strategy, const AnyModel& model,
                                   const AnyLoader& loader, const BatchLimit& limit,
                                   PassOptions pass);

  int64_t batch_count() const { return std::ssize(rows_in_job_); }
  int64_t RowsInJob(int64_t batch) const { return rows_in_job_[batch]; }
  int64_t Rows(int64_t batch, const Replica& replica) const;
  // Whether some replica of the job has run out of rows by that batch.
  bool IsAnyReplicaIdleAt(int64_t batch) const { return batch >= batches_that_all_have_; }
  // The replica's next batch, in its precision and on its device.
  std::any Next(const Replica& replica);

 private:
  Feed(const AnyModel& model, const AnyLoader& loader) : model_(&model), loader_(&loader) {}
  absl::Status CountRows(const Strategy& strategy, const BatchLimit& limit);

  const AnyModel* model_;
  const AnyLoader* loader_;
  // The readers are the replicas that share the loader's rows: those of the whole job, or with
  // `shard` off, those of this process.
  int first_reader_ = 0;
  int readers_ = 0;
  int64_t batches_that_all_have_ = INT64_MAX;
  std::vector<int64_t> rows_in_job_;
  std::vector<AnyLoader::Pass> passes_;
};

}  // namespace tessera::internal
