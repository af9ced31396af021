#include "tessera/train/trainer/run_state.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/train/strategy/strategy_state.h"

namespace tessera::internal {
namespace {

using TextMap = std::map<std::string, std::string>;

absl::Status DamagedNote(std::string_view name) {
  return Error(absl::StatusCode::kDataLoss, "its note ", Quoted(name),
               " is damaged. Use another checkpoint.");
}

// Notes must be UTF-8, but these keys and values may be any bytes.
std::string Encode(const TextMap& map) {
  std::string text;
  for (const auto& [key, value] : map) {
    absl::StrAppend(&text, absl::Base64Escape(key), ":", absl::Base64Escape(value), ",");
  }
  return text;
}

absl::StatusOr<TextMap> Decode(const Strategy::Notes& notes, const std::string& name) {
  TextMap map;
  const auto note = notes.find(name);
  if (note == notes.end()) return map;
  for (const std::string_view entry : absl::StrSplit(note->second, ',', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(entry, ':');
    std::string key;
    if (!absl::Base64Unescape(parts.first, &key) ||
        !absl::Base64Unescape(parts.second, &map[key])) {
      return DamagedNote(name);
    }
  }
  return map;
}

template <typename Number>
bool ReadNumber(const Strategy::Notes& notes, const std::string& name, Number& number) {
  const auto note = notes.find(name);
  return note != notes.end() && absl::SimpleAtoi(note->second, &number);
}

std::string CallbackNote(size_t process) { return absl::StrCat("callbacks/", process); }

}  // namespace

absl::StatusOr<RunState> RunState::FromNotes(const Strategy::Notes& notes) {
  RunState run;
  Progress& progress = run.progress;
  if (!ReadNumber(notes, "epoch", progress.epoch) || !ReadNumber(notes, "step", progress.step) ||
      !ReadNumber(notes, "batch", progress.batch) ||
      !ReadNumber(notes, "rows_per_batch", run.rows_per_batch) ||
      !ReadNumber(notes, "data_seed", run.data_seed) ||
      std::min({progress.epoch, progress.step, progress.batch}) < 0) {
    return Invalid("it has no Trainer's progress. Take its weights with LoadWeights.");
  }
  run.epoch_has_started = progress.batch > 0 || notes.contains("epoch_has_started");
  ReadNumber(notes, "validated_step", run.validated_step);
  ReadNumber(notes, "logs_at_step", run.logs_at_step);
  if (notes.contains("run")) run.run_dir = notes.at("run");
  TESSERA_ASSIGN_OR_RETURN(const TextMap metrics, Decode(notes, "metrics"));
  for (const auto& [name, text] : metrics) {
    if (!absl::SimpleAtod(text, &progress.metrics[name])) return DamagedNote("metrics");
  }
  return run;
}

Strategy::Notes RunState::ToNotes() const {
  TextMap metrics;
  for (const auto& [name, value] : progress.metrics)
    metrics[name] = absl::StrFormat("%.17g", value);
  Strategy::Notes notes = {{"epoch", absl::StrCat(progress.epoch + (epoch_is_ending ? 1 : 0))},
                           {"step", absl::StrCat(progress.step)},
                           {"batch", absl::StrCat(epoch_is_ending ? 0 : progress.batch)},
                           {"rows_per_batch", absl::StrCat(rows_per_batch)},
                           {"data_seed", absl::StrCat(data_seed)},
                           {"run", std::filesystem::path(run_dir).filename()},
                           {"validated_step", absl::StrCat(validated_step)},
                           {"logs_at_step", absl::StrCat(logs_at_step)},
                           {"metrics", Encode(metrics)}};
  if (epoch_has_started && !epoch_is_ending) notes["epoch_has_started"] = "true";
  return notes;
}

absl::Status SaveCallbacks(Trainer& trainer,
                           const std::vector<std::shared_ptr<Callback>>& callbacks,
                           Strategy::Notes& notes) {
  CallbackState all;
  absl::Status status;
  for (const auto& callback : callbacks) {
    CallbackState own;
    status.Update(callback->OnSaveCheckpoint(trainer, own));
    all.merge(own);
    if (own.empty()) continue;
    status.Update(
        Invalid("Two callbacks save ", Quoted(own.begin()->first), ". Give each keys of its own."));
  }
  const StrategyState& strategy = *StateOf(trainer.strategy());
  if (!strategy.group) return status;
  TESSERA_RETURN_IF_ERROR(strategy.AgreeOnStatus(status));
  TESSERA_ASSIGN_OR_RETURN(const std::vector<std::string> texts, strategy.GatherTexts(Encode(all)));
  for (size_t process = 0; process < texts.size(); ++process) {
    if (process == 0 || texts[process] != texts[0]) notes[CallbackNote(process)] = texts[process];
  }
  return absl::OkStatus();
}

absl::Status LoadCallbacks(Trainer& trainer,
                           const std::vector<std::shared_ptr<Callback>>& callbacks,
                           const Strategy::Notes& notes) {
  const std::string own = CallbackNote(trainer.strategy().first_rank());
  TESSERA_ASSIGN_OR_RETURN(const CallbackState state,
                           Decode(notes, notes.contains(own) ? own : CallbackNote(0)));
  for (const auto& callback : callbacks) {
    TESSERA_RETURN_IF_ERROR(callback->OnLoadCheckpoint(trainer, state));
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
