#include "cli/run/request.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "cli/run/card.h"
#include "tessera/base/status.h"
#include "tessera/config/rules.h"
#include "tessera/config/selection.h"
#include "tessera/device/cpu/cpu_platform.h"
#include "tessera/device/registry/admission.h"
#include "tessera/device/registry/registry.h"

namespace tessera::cli {
namespace {

namespace registry = internal::registry;
using internal::At;
using internal::Invalid;

absl::StatusOr<int64_t> ParseBytes(std::string_view flag, const std::string& text,
                                   const PhysicalDevice& card) {
  TESSERA_ASSIGN_OR_RETURN(const MemorySize size, At(flag, MemorySize::Parse(text)));
  const int64_t bytes = size.BytesOf(card.memory_bytes);
  const int64_t usable = card.memory_bytes - card.driver_overhead_bytes;
  if (bytes <= usable) return bytes;
  if (size.is_percent() && bytes <= card.memory_bytes) return usable;
  return Invalid(flag, " ", text, " is more than ", internal::ShortName(card),
                 " has. Give at most ", usable >> 20, "MiB.");
}

// Asking CUDA takes a fifth of a second, so the SM counts are copied from a registered slice of the
// same card if there is one.
absl::Status FindSmFigures(PhysicalDevice& card) {
  TESSERA_ASSIGN_OR_RETURN(const std::vector<registry::Entry> entries, registry::ReadRegistry());
  for (const registry::Entry& entry : entries) {
    for (const registry::Slice& slice : entry.slices) {
      if (slice.uuid != card.uuid || slice.device_sm_groups == 0) continue;
      card.sm_count = slice.device_sm_count;
      card.sm_granularity = slice.device_sm_granularity;
      card.sm_groups = slice.device_sm_groups;
      return absl::OkStatus();
    }
  }
  TESSERA_RETURN_IF_ERROR(ProbeCard(card, ""));
  if (card.sm_groups > 0) return absl::OkStatus();
  return internal::Refused("--sms needs CUDA green contexts, which the driver of ",
                           internal::ShortName(card), " does not offer. Leave --sms out.");
}

absl::StatusOr<registry::Slice> CardSlice(const Budgets& budgets, PhysicalDevice& card) {
  LogicalDevice logical = {.memory_limit_bytes = card.memory_bytes - card.driver_overhead_bytes};
  if (budgets.memory) {
    TESSERA_ASSIGN_OR_RETURN(logical.memory_limit_bytes,
                             ParseBytes("--memory", *budgets.memory, card));
    if (logical.memory_limit_bytes <= 0)
      return Invalid("--memory must be above 0. Give 2GiB, say.");
    logical.memory_reserve_bytes = *logical.memory_limit_bytes;
  }
  if (budgets.reserve) {
    TESSERA_ASSIGN_OR_RETURN(logical.memory_reserve_bytes,
                             ParseBytes("--reserve", *budgets.reserve, card));
    if (logical.memory_reserve_bytes > logical.memory_limit_bytes) {
      return Invalid("--reserve is above --memory. Reserve at most the limit.");
    }
  }
  if (budgets.sms) {
    TESSERA_RETURN_IF_ERROR(FindSmFigures(card));
    if (*budgets.sms > card.sm_count) {
      return Invalid("--sms ", *budgets.sms, " is more than ", internal::ShortName(card),
                     " has. Give at most ", card.sm_count, ".");
    }
    logical.sm_count_asked = *budgets.sms;
  }
  return registry::ToSlice(logical, card);
}

absl::StatusOr<registry::Slice> CpuSlice(const Budgets& budgets) {
  TESSERA_ASSIGN_OR_RETURN(std::vector<PhysicalDevice> cpus,
                           internal::MakeCpuPlatform()->Enumerate(false));
  PhysicalDevice& cpu = cpus.front();
  cpu.type = "CPU";
  cpu.name = internal::PhysicalDeviceName("CPU", 0);
  LogicalDevice logical = {.owns_cores = true};
  if (budgets.cores) {
    TESSERA_ASSIGN_OR_RETURN(logical.cores,
                             At("--cores", internal::ParseNumberList(*budgets.cores)));
    if (logical.cores.empty() || !std::ranges::includes(cpu.cores, logical.cores)) {
      return Invalid("--cores ", *budgets.cores, ": this process may not use those. Choose among ",
                     internal::FormatNumberList(cpu.cores), ".");
    }
  }
  return registry::ToSlice(logical, cpu);
}

// Mistakes in the flags are reported whether or not the machine has a card.
absl::Status CheckFlags(const Budgets& budgets) {
  if (budgets.label == "") return Invalid("--label is empty. Give a name, or leave it out.");
  TESSERA_RETURN_IF_ERROR(internal::CheckLabel(budgets.label.value_or("")));
  if (budgets.memory)
    TESSERA_RETURN_IF_ERROR(At("--memory", MemorySize::Parse(*budgets.memory).status()));
  if (budgets.reserve)
    TESSERA_RETURN_IF_ERROR(At("--reserve", MemorySize::Parse(*budgets.reserve).status()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Request> MakeRequest(const Budgets& budgets, const std::string& program,
                                    std::optional<int> ranks) {
  TESSERA_RETURN_IF_ERROR(CheckFlags(budgets));
  TESSERA_ASSIGN_OR_RETURN(const registry::Slice cpu, CpuSlice(budgets));
  const int count = ranks.value_or(1);
  if (budgets.cores && std::ssize(cpu.cores) < count) {
    return Invalid("--cores ", *budgets.cores,
                   " has fewer cores than there are ranks, which divide ", "them. Give at least ",
                   count, ".");
  }

  Request request;
  registry::Entry entry = {
      .pid = getpid(), .process = std::filesystem::path(program).filename(), .is_run = true};
  if (budgets.needs_card()) {
    const int index = budgets.gpu.value_or(0);
    const absl::StatusOr<internal::CardSurvey> card = internal::SurveyCard(index);
    if (!card.ok()) {
      return internal::Error(card.status().code(), "There is no real GPU:", index,
                             " to run on: ", card.status().message(),
                             " Only --cores works without one.");
    }
    request.card = *card;
    TESSERA_ASSIGN_OR_RETURN(entry.slices.emplace_back(), CardSlice(budgets, request.card->device));
  }
  if (budgets.cores || entry.slices.empty()) entry.slices.push_back(cpu);

  std::string label =
      budgets.label.value_or(absl::StrCat(entry.process.substr(0, 32), "-", entry.pid));
  std::ranges::replace_if(label, [](char c) { return !absl::ascii_isgraph(c); }, '_');
  for (int rank = 0; rank < count; ++rank) {
    for (registry::Slice& slice : request.entries.emplace_back(entry).slices) {
      slice.label = ranks ? absl::StrCat(label, "-", rank) : label;
      if (!slice.is_cpu()) continue;
      const auto start_of = [&](int part) {
        return cpu.cores.begin() + std::ssize(cpu.cores) * part / count;
      };
      slice.cores.assign(start_of(rank), start_of(rank + 1));
    }
  }
  return request;
}

}  // namespace tessera::cli
