#include "tessera/train/feed.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/thread_state.h"
#include "tessera/train/strategy_state.h"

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
  // A process's rows come as whole batches, and then what is left.
  const int64_t batches = loader_->BatchCount(readers_);
  const int64_t whole = loader_->options().batch_size * readers_;
  const int64_t rows = std::min(loader_->rows(), batches * whole);
  TESSERA_ASSIGN_OR_RETURN(std::vector<std::string> texts,
                           strategy.state().GatherTexts(absl::StrCat(rows, " ", whole)));
  if (loader_->options().shard) {
    if (std::ranges::count(texts, texts[0]) != std::ssize(texts)) {
      return Invalid(
          "The ranks' loaders differ in rows or batch size. Give each all the data, or turn "
          "`shard` off.");
    }
    texts.resize(1);
  }
  for (const std::string& text : texts) {
    const std::pair<std::string, std::string> words = absl::StrSplit(text, ' ');
    int64_t left = 0;
    int64_t each = 0;
    if (!absl::SimpleAtoi(words.first, &left) || !absl::SimpleAtoi(words.second, &each) ||
        each < 1) {
      return Refused("The ranks are out of step. Give each the same TrainerOptions.");
    }
    for (size_t batch = 0; left > 0; ++batch, left -= each) {
      if (batch == rows_in_job_.size()) rows_in_job_.push_back(0);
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
