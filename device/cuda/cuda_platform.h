#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tessera/device/platform.h"

namespace tessera::internal {

// A platform that can list some of its devices and leave others out.
class PartialPlatform : public Platform {
 public:
  // One message for each device that the last Enumerate left out, giving the reason.
  virtual std::vector<std::string> ListOmissions() const = 0;
};

// The platform of NVIDIA's cards. No library is loaded until the cards are enumerated.
std::shared_ptr<Platform> MakeCudaPlatform();

// What `tessera run` needs to know about a card. The SM figures are left out, because reading them
// requires starting CUDA.
struct CardSurvey {
  PhysicalDevice device{};
  int64_t free_bytes = 0;
  std::vector<DeviceProcess> processes{};
};
absl::StatusOr<CardSurvey> SurveyCard(int index);
// Starts CUDA, and adds the SM figures.
absl::Status DescribeSms(PhysicalDevice& device);

// Each function loads its library without initializing it, and returns the library's path or the
// reason that it cannot be loaded.
absl::StatusOr<std::string> LocateCudaDriver();
absl::StatusOr<std::string> LocateCublas();
absl::StatusOr<std::string> LocateCudnn();

}  // namespace tessera::internal
