#include "tessera/train/loader.h"

#include <algorithm>
#include <deque>
#include <future>
#include <numeric>

#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/base/task_queue.h"
#include "tessera/ops/ops.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/train/model/host_copy.h"
#include "tessera/train/strategy/replica_scope.h"

namespace tessera::internal {
namespace {

constexpr int64_t kMaxLoaderRows = int64_t{1} << 32;

// Not std::shuffle, whose order depends on the standard library.
void Shuffle(std::vector<int64_t>& rows, uint64_t seed) {
  for (size_t i = rows.size(); i > 1; --i) std::swap(rows[i - 1], rows[DeriveSeed(seed, i) % i]);
}

}  // namespace

AnyLoader::AnyLoader(const absl::StatusOr<int64_t>& rows, Fetch fetch, const LoaderOptions& options)
    : rows_(rows.value_or(0)),
      fetch_(std::move(fetch)),
      options_(options),
      status_(At("Loader", rows.status())) {
  if (options.batch_size < 1 || options.batch_size > kMaxLoaderRows || options.prefetch < 0) {
    status_.Update(Invalid("The Loader has a batch_size of ", options.batch_size,
                           " and a prefetch of ", options.prefetch,
                           ". Give at least 1, and at least 0."));
  }
  if (rows_ < 0 || rows_ > kMaxLoaderRows)
    status_.Update(Invalid("The Loader has ", rows_, " rows. Give it 0 to 2^32."));
}

void AnyLoader::CountRows(const Tensor& column, std::optional<absl::StatusOr<int64_t>>& rows) {
  if (rows && !rows->ok()) return;
  if (!column.status().ok()) {
    rows = column.status();
    return;
  }
  if (column.shape().rank() > 0 && (!rows || **rows == column.shape()[0])) {
    rows = column.shape()[0];
    return;
  }
  rows = Invalid("a tensor of its data has the shape ", column.shape().ToString(),
                 ". Give each the same first axis.");
}

Tensor AnyLoader::TakeRows(const Tensor& column, absl::Span<const int64_t> rows) {
  const OnDevice where_it_is(DeviceOf(column));
  return Gather(column, Constant(rows));
}

int64_t AnyLoader::BatchCount(int world_size) const {
  if (!status_.ok() || world_size < 1) return 0;
  const int64_t together = options_.batch_size * world_size;
  return (rows_ + (options_.drop_last ? 0 : together - 1)) / together;
}

int64_t AnyLoader::RowsIn(int64_t batch, int rank, int world_size) const {
  if (batch < 0 || batch >= BatchCount(world_size) || rank < 0 || rank >= world_size) return 0;
  return std::clamp<int64_t>(rows_ - (batch * world_size + rank) * options_.batch_size, 0,
                             options_.batch_size);
}

struct AnyLoader::Pass::State {
  // Empty at the end.
  absl::Span<const int64_t> NextRows() {
    const int64_t count = loader.RowsIn(next, pass.rank, pass.world_size);
    if (count == 0) return {};
    return absl::MakeConstSpan(order).subspan(
        (next++ * pass.world_size + pass.rank) * loader.options_.batch_size, count);
  }

  void Prefetch() {
    while (!process.forked() && std::ssize(ahead) < loader.options_.prefetch) {
      const absl::Span<const int64_t> rows = NextRows();
      if (rows.empty()) return;
      std::packaged_task<std::any()> task([this, rows] { return loader.fetch_(rows); });
      ahead.push_back(task.get_future());
      thread.Post(std::move(task));
    }
  }

  const AnyLoader loader;
  const PassOptions pass;
  int64_t next = pass.first_batch;
  std::vector<int64_t> order{};
  std::deque<std::future<std::any>> ahead{};
  const ProcessStamp process{};
  TaskQueue thread{1};  // Declared last, so that it is joined before the rest is destroyed.
};

AnyLoader::Pass::Pass(const AnyLoader& loader, const PassOptions& options)
    : state_(new State{loader, options}) {
  state_->order.resize(loader.status_.ok() ? loader.rows_ : 0);
  std::iota(state_->order.begin(), state_->order.end(), 0);
  if (loader.options_.shuffle) Shuffle(state_->order, DeriveSeed(options.seed, options.epoch));
  state_->Prefetch();
}

AnyLoader::Pass::Pass(Pass&&) noexcept = default;

AnyLoader::Pass::~Pass() = default;

std::any AnyLoader::Pass::Next() {
  if (state_->process.forked()) {
    // The prefetching thread does not exist in a forked child, so these batches are fetched again.
    state_->next -= std::ssize(state_->ahead);
    state_->ahead.clear();
  }
  if (state_->ahead.empty()) {
    const absl::Span<const int64_t> rows = state_->NextRows();
    // The caller's device scope must not apply to `fetch_`, as it would not on the prefetching
    // thread.
    const OnDevice nowhere(nullptr);
    return rows.empty() ? std::any() : state_->loader.fetch_(rows);
  }
  std::future<std::any> batch = std::move(state_->ahead.front());
  state_->ahead.pop_front();
  state_->Prefetch();
  return batch.get();
}

}  // namespace tessera::internal
