#pragma once

#include "tessera/train/logger.h"
#include "tessera/train/model.h"
#include "tessera/train/strategy.h"

namespace tessera::internal {

// Weighted means of metrics, over replicas and processes.
class Tally {
 public:
  // Weights the metrics by their kStepWeight entry, or else by `rows`. Waits for their values.
  absl::Status Add(const Metrics& metrics, double rows);
  void Add(const std::string& name, double value, double weight);
  void Add(const Tally& other);
  // Every process must call this.
  absl::StatusOr<Scalars> MeansOverJob(const Strategy& strategy) const;

 private:
  struct Sums {
    void operator+=(const Sums& more) {
      weighted += more.weighted;
      weight += more.weight;
    }

    double weighted = 0;
    double weight = 0;
  };

  std::map<std::string, Sums> sums_;
};

}  // namespace tessera::internal
