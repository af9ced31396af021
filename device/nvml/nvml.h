#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/device/nvml/visible_cards.h"
#include "tessera/device/platform.h"

namespace tessera::internal {

// A session with NVIDIA's management library, which knows the cards without starting CUDA.
class Nvml {
 public:
  static absl::StatusOr<std::unique_ptr<Nvml>> Open(const std::string& path = "libnvidia-ml.so.1");
  ~Nvml();

  // The cards that CUDA_VISIBLE_DEVICES leaves, or why there are none.
  absl::StatusOr<std::vector<CardInfo>> ListVisibleCards() const;
  DeviceStats Telemetry(const std::string& uuid) const;
  std::vector<DeviceProcess> Processes(const std::string& uuid) const;

  struct Api;

 private:
  explicit Nvml(std::unique_ptr<Api> api);

  const std::unique_ptr<Api> api_;
};

}  // namespace tessera::internal
