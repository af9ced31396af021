#include "tessera/train/trainer/feed.h"

#include <algorithm>

#include "tessera/base/status.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/train/strategy/strategy_state.h"

namespace tessera::internal {
namespace {

absl::StatusOr<int64_t> ApplyLimit(const BatchLimit& limit, int64_t count) {
  if (const int64_t* most = std::get_if<int64_t>(&limit)) return std::min(*most, count);
  const double fraction = std::get<double>(limit);
  const auto kept = static_cast<int64_t>(fraction * static_cast<double>(count));
  if (kept > 0 || fraction == 0 || count == 0) return kept;
  return Invalid("A limit of ", fraction, " leaves none of the ", count,
                 " batches. Raise it, or give a count.");
}

}  // namespace

absl::StatusOr<Feed> Feed::Open(const Strategy& strategy, const AnyModel& model,
                                const AnyLoader& loader, const BatchLimit& limit,
                                PassOptions pass) {
  TESSERA_RETURN_IF_ERROR(loader.status());
  Feed feed(model, loader);
  const auto here = static_cast<int>(strategy.devices().size());
  feed.first_reader_ = loader.options().shard ? strategy.first_rank() : 0;
  feed.readers_ = pass.world_size = loader.options().shard ? strategy.world_size() : here;
  TESSERA_RETURN_IF_ERROR(feed.CountRows(strategy, limit));
  for (pass.rank = feed.first_reader_; pass.rank < feed.first_reader_ + here; ++pass.rank)
    feed.passes_.emplace_back(loader, pass);
  return feed;
}

absl::Status Feed::CountRows(const Strategy& strategy, const BatchLimit& limit) {
  // A process's rows form full batches, followed by at most one partial batch.
  const int64_t batches = loader_->BatchCount(readers_);
  const int64_t whole = loader_->options().batch_size * readers_;
  const int64_t rows = std::min(loader_->rows(), batches * whole);
  TESSERA_ASSIGN_OR_RETURN(std::vector<int64_t> all_rows, StateOf(strategy)->GatherNumbers(rows));
  TESSERA_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes,
                           StateOf(strategy)->GatherNumbers(whole));
  if (loader_->options().shard) {
    if (std::ranges::count(all_rows, rows) + std::ranges::count(sizes, whole) !=
        2 * std::ssize(sizes)) {
      return Invalid(
          "The ranks' loaders differ in rows or batch size. Give each all the data, or turn "
          "`shard` off.");
    }
    all_rows.resize(1);
  }
  for (size_t process = 0; process < all_rows.size(); ++process) {
    const int64_t each = std::max<int64_t>(sizes[process], 1);
    // The last of the readers has the fewest batches.
    const int64_t before_last_reader = each - each / readers_;
    const int64_t its_batches = (all_rows[process] - before_last_reader + each - 1) / each;
    batches_that_all_have_ = std::min(batches_that_all_have_, its_batches);
    for (int64_t batch = 0, left = all_rows[process]; left > 0; ++batch, left -= each) {
      if (batch == batch_count()) rows_in_job_.push_back(0);
      rows_in_job_[batch] += std::min(left, each);
    }
  }
  TESSERA_ASSIGN_OR_RETURN(const int64_t kept, ApplyLimit(limit, batch_count()));
  rows_in_job_.resize(kept);
  return absl::OkStatus();
}

int64_t Feed::Rows(int64_t batch, const Replica& replica) const {
  return loader_->RowsIn(batch, first_reader_ + replica.index, readers_);
}

std::any Feed::Next(const Replica& replica) {
  std::any batch = passes_[replica.index].Next();
  // As in Lightning, the modes with float32 parameters leave the inputs alone.
  if (replica.precision.parameters != DType::kFloat32) {
    const OnDevice where_they_are(nullptr);
    const DType dtype = replica.precision.parameters;
    model_->VisitTensors(batch, [&](Tensor& tensor) {
      if (tensor.dtype() != dtype && kFloatingTypes.contains(tensor.dtype()))
        tensor = Cast(tensor, dtype);
    });
  }
  return model_->TransferAny(std::move(batch), replica.device);
}

}  // namespace tessera::internal
