#include "tessera/device/nvml/visible_cards.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace tessera::internal {
namespace {

// With an older driver, a process that can see a MIG instance gets that one instance and no other
// device.
constexpr int kFirstDriverForManyInstances = 570;

// Null for an entry that matches no card, or several.
const CardInfo* Match(const std::vector<CardInfo>& cards, std::string_view entry) {
  if (!entry.starts_with("GPU-") && !entry.starts_with("MIG-")) {
    // Like CUDA, this ignores what follows the digits.
    entry = absl::StripPrefix(entry, "+");
    size_t index = 0;
    const bool read = std::from_chars(entry.begin(), entry.end(), index).ec == std::errc();
    return read && index < cards.size() ? &cards[index] : nullptr;
  }
  std::vector<const CardInfo*> matches;
  for (const CardInfo& card : cards) {
    if (absl::StartsWithIgnoreCase(card.uuid, entry)) matches.push_back(&card);
    for (const CardInfo& instance : card.mig_instances) {
      if (absl::StartsWithIgnoreCase(instance.uuid, entry) || instance.alias == entry) {
        matches.push_back(&instance);
      }
    }
  }
  return matches.size() == 1 ? matches.front() : nullptr;
}

}  // namespace

std::vector<CardInfo> VisibleCards(const std::vector<CardInfo>& cards,
                                   std::optional<std::string_view> visible_devices, int driver) {
  std::vector<const CardInfo*> chosen;
  if (!visible_devices) {
    for (const CardInfo& card : cards) chosen.push_back(&card);
  }
  for (const std::string_view entry : absl::StrSplit(visible_devices.value_or(""), ',')) {
    const CardInfo* card = Match(cards, absl::StripAsciiWhitespace(entry));
    if (card == nullptr) break;
    if (std::ranges::count(chosen, card) > 0) return {};  // CUDA rejects the whole list.
    chosen.push_back(card);
  }
  std::vector<CardInfo> visible;
  for (const CardInfo* card : chosen) {
    for (const CardInfo& part :
         card->mig_instances.empty() ? std::vector{*card} : card->mig_instances) {
      if (part.is_mig_instance() && driver < kFirstDriverForManyInstances) return {part};
      // A process gets at most one compute instance of each GPU instance.
      const auto is_sibling = [&](const CardInfo& other) {
        return other.is_mig_instance() && other.parent_uuid == part.parent_uuid &&
               other.gpu_instance == part.gpu_instance;
      };
      if (std::ranges::none_of(visible, is_sibling)) visible.push_back(part);
    }
  }
  return visible;
}

}  // namespace tessera::internal
