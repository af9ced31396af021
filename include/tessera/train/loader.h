#pragma once

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tessera/internal/any_loader.h"
#include "tessera/train/batch.h"
#include "tessera/train/loader_options.h"

#pragma GCC visibility push(default)
namespace tessera {

// Shuffles, shards by rank, batches and prefetches.
template <typename Batch>
class Loader : internal::AnyLoader {
 public:
  class Pass {
   public:
    // Blocks until the next batch has been fetched. Returns nullopt at the end of the epoch.
    std::optional<Batch> Next() {
      std::any batch = pass_.Next();
      if (!batch.has_value()) return std::nullopt;
      return std::any_cast<Batch>(std::move(batch));
    }

   private:
    friend class Loader;

    explicit Pass(AnyLoader::Pass pass) : pass_(std::move(pass)) {}

    AnyLoader::Pass pass_;
  };

  // `data` holds the whole data set as one batch: the first axis of each of its tensors is the
  // rows.
  Loader(Batch data, const LoaderOptions& options)
      : AnyLoader(
            RowsOf(data), [data](auto rows) { return std::any(Take(data, rows)); }, options) {}
  // `fetch` makes a batch from the given row numbers, which are in [0, rows). Several threads may
  // call it at once.
  Loader(int64_t rows, std::function<Batch(absl::Span<const int64_t>)> fetch,
         const LoaderOptions& options)
      : AnyLoader(
            rows, [fetch = std::move(fetch)](auto some) { return std::any(fetch(some)); },
            options) {}

  // An error if the data or the options are invalid. The loader then has no batches.
  const absl::Status& status() const { return AnyLoader::status(); }
  // The number of batches of the rank that has the most.
  int64_t BatchCount(int world_size = 1) const { return AnyLoader::BatchCount(world_size); }
  // Starts one epoch. The pass holds a copy of the loader, so it may outlive this object.
  Pass Open(const PassOptions& options = {}) const { return Pass({*this, options}); }

 private:
  friend class Trainer;

  static absl::StatusOr<int64_t> RowsOf(Batch& data) {
    std::optional<absl::StatusOr<int64_t>> rows;
    internal::ForEachTensorIn(data, [&](Tensor& column) { CountRows(column, rows); });
    return rows.value_or(0);
  }
  static Batch Take(Batch batch, absl::Span<const int64_t> rows) {
    internal::ForEachTensorIn(batch, [&](Tensor& column) { column = TakeRows(column, rows); });
    return batch;
  }
};

}  // namespace tessera
#pragma GCC visibility pop
