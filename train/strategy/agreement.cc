// What the processes of a strategy tell each other outside a step.
#include <algorithm>

#include "tessera/base/rank_status.h"
#include "tessera/base/status.h"
#include "tessera/runtime/device_scope.h"
#include "tessera/train/model/host_copy.h"
#include "tessera/train/strategy/strategy_state.h"

namespace tessera::internal {

absl::StatusOr<std::vector<int64_t>> StrategyState::GatherNumbers(int64_t own) const {
  if (layout.processes == 1) return std::vector{own};
  const DeviceScope on(*context, layout.devices[0]);
  return group->AllGather(Constant({own})).ToVector<int64_t>();
}

absl::StatusOr<std::vector<std::string>> StrategyState::GatherTexts(const std::string& own) const {
  if (layout.processes == 1) return std::vector{own};
  const DeviceScope on(*context, layout.devices[0]);
  TESSERA_ASSIGN_OR_RETURN(const auto sizes, GatherNumbers(std::ssize(own)));
  std::string padded = own;
  padded.resize(std::ranges::max(sizes));
  TESSERA_ASSIGN_OR_RETURN(
      const std::string all,
      BytesOf(group->AllGather(Constant({DType::kUInt8, padded.data(), padded.size()}))));
  std::vector<std::string> texts;
  texts.reserve(sizes.size());
  for (const int64_t size : sizes) texts.push_back(all.substr(texts.size() * padded.size(), size));
  return texts;
}

absl::Status StrategyState::AgreeOnStatus(const absl::Status& own) const {
  const absl::StatusOr<std::vector<std::string>> all = GatherTexts(PackStatus(layout.process, own));
  TESSERA_RETURN_IF_ERROR(own);
  return all.ok() ? FirstPackedError(*all) : all.status();
}

}  // namespace tessera::internal
