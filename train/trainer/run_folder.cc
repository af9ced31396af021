#include "tessera/train/trainer/run_folder.h"

#include <filesystem>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "tessera/base/atomic_file.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/train/strategy/checkpoint.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<RunState> ReadRunState(const fs::path& checkpoint) {
  TESSERA_ASSIGN_OR_RETURN(const Strategy::Notes notes, ReadNotes(checkpoint));
  return RunState::FromNotes(notes);
}

}  // namespace

std::string StepCheckpoint(int64_t step) { return absl::StrCat("step_", step, ".safetensors"); }

// create_directory succeeds for only one caller, so concurrent runs never get the same folder.
absl::StatusOr<std::string> NewRunFolder(const std::string& root) {
  const std::string path = UserPath(root);
  std::error_code error;
  fs::create_directories(path, error);
  for (int number = 0; !error || error == std::errc::file_exists; ++number) {
    const std::string folder = absl::StrCat(path, "/run_", number);
    if (fs::create_directory(folder, error)) return folder;
  }
  return At(path, WriteError(error.value()));
}

std::optional<std::string> FolderToResumeIn(const std::string& checkpoint, const RunState& saved,
                                            const std::string& root) {
  if (saved.run_dir.empty()) return std::nullopt;
  const fs::path folder = fs::path(UserPath(root)) / saved.run_dir;
  std::error_code error;
  if (!fs::equivalent(fs::absolute(UserPath(checkpoint), error).parent_path(), folder, error)) {
    return std::nullopt;
  }
  const absl::StatusOr<RunState> last = ReadRunState(folder / kLastCheckpoint);
  if (last.ok() && last->progress.step > saved.progress.step) return std::nullopt;
  return folder;
}

std::optional<double> BestValueIn(const std::string& folder, const std::string& metric) {
  const absl::StatusOr<RunState> best = ReadRunState(fs::path(folder) / kBestCheckpoint);
  if (!best.ok() || !best->progress.metrics.contains(metric)) return std::nullopt;
  return best->progress.metrics.at(metric);
}

absl::Status KeepLatestSteps(const std::string& folder, int count) {
  std::set<int64_t> steps;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string stem = entry.path().stem();
    int64_t step = 0;
    if (absl::SimpleAtoi(absl::StripPrefix(stem, "step_"), &step) &&
        entry.path().filename() == StepCheckpoint(step)) {
      steps.insert(step);
    }
  }
  for (; !error && std::ssize(steps) > count; steps.erase(steps.begin())) {
    fs::remove(fs::path(folder) / StepCheckpoint(*steps.begin()), error);
  }
  return error ? At(folder, WriteError(error.value())) : absl::OkStatus();
}

}  // namespace tessera::internal
