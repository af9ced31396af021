// A strategy's state as a safetensors file. docs/training.md describes the format.
#include "tessera/train/strategy/checkpoint.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/base/text_file.h"
#include "tessera/runtime/device_scope.h"
#include "tessera/runtime/runtime.h"
#include "tessera/train/model/host_copy.h"
#include "tessera/train/model/weights.h"
#include "tessera/train/optimizer/optimizer_state.h"
#include "tessera/train/strategy/strategy_state.h"

namespace tessera {
namespace internal {
namespace {

constexpr char kFormat[] = "tessera/format";
constexpr char kVersion[] = "1";
constexpr std::string_view kNotes = "tessera/notes/";
constexpr char kRandom[] = "tessera/random";
// Optional: some checkpoints of format 1 lack this tensor.
constexpr char kValidationRandom[] = "tessera/validation_random";
constexpr char kScaler[] = "tessera/scaler/";
constexpr std::pair<const char*, double OptimizerSettings::*> kSettings[] = {
    {"learning_rate", &OptimizerSettings::learning_rate},
    {"beta1", &OptimizerSettings::beta1},
    {"beta2", &OptimizerSettings::beta2},
    {"epsilon", &OptimizerSettings::epsilon},
    {"l2", &OptimizerSettings::l2},
    {"decay", &OptimizerSettings::decay}};

std::string OptimizerPrefix(size_t index) {
  return absl::StrCat(kStatePrefix, "optimizer/", index, "/");
}

absl::Status Damaged(const std::string& key) {
  return Error(absl::StatusCode::kDataLoss, "its entry ", Quoted(key),
               " is missing or damaged. Use another checkpoint.");
}

Strategy::Notes NotesOf(const SafetensorsReader& file) {
  Strategy::Notes notes;
  for (const auto& [key, text] : file.metadata()) {
    if (key.starts_with(kNotes)) notes[key.substr(kNotes.size())] = text;
  }
  return notes;
}

void StoreOptimizer(const OptimizerState& optimizer, const std::string& prefix, Archive& archive) {
  Store(optimizer.Saved(), prefix, archive);
  archive.metadata[prefix + "slots"] = absl::StrCat(optimizer.settings.slots);
  for (const auto& [name, field] : kSettings) {
    archive.metadata[prefix + name] = absl::StrFormat("%.17g", optimizer.settings.*field);
  }
  for (size_t i = 0; i < optimizer.parameters.size(); ++i) {
    archive.metadata[absl::StrCat(prefix, "parameter/", i)] = optimizer.parameters[i].name;
  }
}

// Every rank's seed and counter. Every process must call this.
absl::StatusOr<Tensor> GatherKeys(const StrategyState& s, const std::vector<Replica>& replicas) {
  std::string own;
  for (const Replica& replica : replicas) {
    TESSERA_ASSIGN_OR_RETURN(const std::string key, BytesOf(replica.random.key().Read()));
    own += key;
  }
  TESSERA_ASSIGN_OR_RETURN(const std::vector<std::string> gathered, s.GatherTexts(own));
  const std::string keys = absl::StrJoin(gathered, "");
  const size_t count = keys.size() / sizeof(int64_t);
  const DeviceScope at_home(*s.context, s.layout.home);
  return Constant({DType::kInt64, keys.data(), count}, {static_cast<int64_t>(count / 2), 2});
}

// Returns an optimizer with the saved settings and parameters, whose state has no values yet.
absl::StatusOr<Optimizer> ReadOptimizer(const SafetensorsReader& file, const std::string& prefix,
                                        const Module& model) {
  OptimizerSettings settings;
  if (!absl::SimpleAtoi(file.MetadataOf(prefix + "slots"), &settings.slots) || settings.slots < 0 ||
      settings.slots > 2) {
    return Damaged(prefix + "slots");
  }
  for (const auto& [name, field] : kSettings) {
    if (!absl::SimpleAtod(file.MetadataOf(prefix + name), &(settings.*field))) {
      return Damaged(prefix + name);
    }
  }
  std::map<std::string_view, Parameter> unclaimed;
  for (const auto& [name, parameter] : model.parameters()) unclaimed.emplace(name, parameter);
  Parameters parameters;
  while (true) {
    const std::string key = absl::StrCat(prefix, "parameter/", parameters.size());
    if (!file.metadata().contains(key)) break;
    const auto found = unclaimed.extract(file.MetadataOf(key));
    if (!found) return Damaged(key);
    parameters.push_back({std::string(found.key()), found.mapped()});
  }
  auto state = std::make_shared<OptimizerState>(parameters, settings);
  TESSERA_RETURN_IF_ERROR(state->CheckSettings());
  return Access::Make<Optimizer>(std::move(state));
}

absl::StatusOr<std::vector<Optimizer>> ReadOptimizers(const SafetensorsReader& file,
                                                      const Module& model) {
  std::vector<Optimizer> optimizers;
  while (file.metadata().contains(OptimizerPrefix(optimizers.size()) + "slots")) {
    TESSERA_ASSIGN_OR_RETURN(Optimizer optimizer,
                             ReadOptimizer(file, OptimizerPrefix(optimizers.size()), model));
    optimizers.push_back(std::move(optimizer));
  }
  return optimizers;
}

bool AreAlike(const Optimizer& a, const Optimizer& b) {
  return StateOf(a)->settings.slots == StateOf(b)->settings.slots &&
         (StateOf(a)->settings.decay == 0) == (StateOf(b)->settings.decay == 0) &&
         std::ranges::equal(a.parameters(), b.parameters(), {}, &NamedParameter::parameter,
                            &NamedParameter::parameter);
}

absl::Status CheckFormat(const SafetensorsReader& file) {
  if (!file.metadata().contains(kFormat)) {
    return Invalid("it holds no training state. Read it with LoadWeights.");
  }
  if (file.MetadataOf(kFormat) == kVersion) return absl::OkStatus();
  return Refused("it is a checkpoint of format ", Quoted(file.MetadataOf(kFormat)),
                 ", and this tessera reads ", kVersion,
                 ". Use a newer tessera, or take the weights alone with LoadWeights.");
}

// Each saved rank's seed and counter.
absl::StatusOr<std::vector<int64_t>> ReadKeys(SafetensorsReader& file, const std::string& name,
                                              Device& device) {
  const StoredTensor* stored = file.Find(name);
  if (stored == nullptr || stored->dtype() != DType::kInt64 || stored->shape.rank() != 2 ||
      stored->shape[1] != 2) {
    return Damaged(name);
  }
  TESSERA_ASSIGN_OR_RETURN(const Tensor keys, file.Read(name, device));
  return keys.ToVector<int64_t>();
}

// A rank that the saved job did not have keeps its fresh seed.
absl::Status AssignKeys(Context& context, const std::vector<Replica>& replicas,
                        absl::Span<const int64_t> keys) {
  for (const Replica& replica : replicas) {
    if (replica.rank >= std::ssize(keys) / 2) continue;
    const DeviceScope on(context, replica.device);
    TESSERA_RETURN_IF_ERROR(
        replica.random.key().Assign(Constant(keys.subspan(2 * replica.rank, 2))));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> ChecksumOf(SafetensorsReader& file) {
  std::string summary = absl::StrJoin(file.metadata(), "\n", absl::PairFormatter("="));
  for (const auto& [name, tensor] : file.tensors()) {
    TESSERA_ASSIGN_OR_RETURN(const absl::crc32c_t sum, file.Checksum(name));
    absl::StrAppend(&summary, "\n", static_cast<uint32_t>(sum));
  }
  return static_cast<uint32_t>(absl::ComputeCrc32c(summary));
}

absl::Status CheckAllHaveTheSame(const StrategyState& s, SafetensorsReader& file) {
  if (s.layout.processes == 1) return absl::OkStatus();
  const absl::StatusOr<uint32_t> own = ChecksumOf(file);
  TESSERA_ASSIGN_OR_RETURN(const std::vector<int64_t> sums, s.GatherNumbers(own.value_or(0)));
  TESSERA_RETURN_IF_ERROR(own.status());
  if (std::ranges::count(sums, sums[0]) == std::ssize(sums)) return absl::OkStatus();
  return Refused("the ranks have read different checkpoints. Copy rank 0's to every host.");
}

absl::Status Restore(StrategyState& s, SafetensorsReader& file) {
  TESSERA_RETURN_IF_ERROR(CheckAllHaveTheSame(s, file));
  TESSERA_RETURN_IF_ERROR(CheckFormat(file));
  TESSERA_ASSIGN_OR_RETURN(const DeviceRef home, FindDevice(*s.context, s.layout.home));
  Restoration restoration(file);
  TESSERA_ASSIGN_OR_RETURN(const LoadReport report, restoration.AddWeights(*s.model));
  TESSERA_RETURN_IF_ERROR(CheckIsComplete(report));
  TESSERA_ASSIGN_OR_RETURN(const std::vector<int64_t> keys, ReadKeys(file, kRandom, *home));
  std::vector<int64_t> validation_keys;
  if (file.Find(kValidationRandom) != nullptr) {
    TESSERA_ASSIGN_OR_RETURN(validation_keys, ReadKeys(file, kValidationRandom, *home));
  }
  if (s.scaler && file.Find(kScaler + s.scaler->parameters()[0].name) != nullptr) {
    TESSERA_RETURN_IF_ERROR(restoration.Add(s.scaler->parameters(), kScaler));
  }
  TESSERA_ASSIGN_OR_RETURN(const std::vector<Optimizer> saved, ReadOptimizers(file, *s.model));
  if (!s.optimizers.empty() && !std::ranges::equal(s.optimizers, saved, AreAlike)) {
    return Invalid(
        "its optimizers are of other kinds, or hold other parameters, than the attached ones. ",
        "Use the same, or take the weights alone with LoadWeights.");
  }
  const std::vector<Optimizer> targets = s.optimizers.empty() ? saved : s.optimizers;
  for (size_t i = 0; i < targets.size(); ++i) {
    TESSERA_RETURN_IF_ERROR(StateOf(targets[i])->ColocateWithParameters());
    TESSERA_RETURN_IF_ERROR(restoration.Add(StateOf(targets[i])->Saved(), OptimizerPrefix(i)));
  }

  // Every check has passed. Only the code below changes the strategy.
  TESSERA_RETURN_IF_ERROR(s.SetOptimizers(targets));
  TESSERA_RETURN_IF_ERROR(restoration.Apply(*s.context, *home));
  for (size_t i = 0; i < targets.size(); ++i) {
    TESSERA_RETURN_IF_ERROR(StateOf(targets[i])->ChangeSettings(StateOf(saved[i])->settings));
  }
  TESSERA_RETURN_IF_ERROR(AssignKeys(*s.context, s.replicas, keys));
  TESSERA_RETURN_IF_ERROR(AssignKeys(*s.context, s.evaluators, validation_keys));
  s.buffers.Watch(*s.model);
  return s.divergence.Watch(*s.model);
}

absl::Status Write(const StrategyState& s, const std::string& path, Archive archive) {
  if (std::error_code error; std::filesystem::exists(UserPath(path), error)) {
    TESSERA_RETURN_IF_ERROR(
        At(path + " is kept as it is", s.divergence.Check(*s.model, s.scaler.has_value())));
  }
  archive.metadata[kFormat] = kVersion;
  archive.metadata["tessera/strategy"] = s.layout.name;
  archive.metadata["tessera/precision"] = s.precision.name;
  Store(s.model->parameters(), "", archive);
  if (s.scaler) Store(s.scaler->parameters(), kScaler, archive);
  for (size_t i = 0; i < s.optimizers.size(); ++i) {
    StoreOptimizer(*StateOf(s.optimizers[i]), OptimizerPrefix(i), archive);
  }
  return SaveSafetensors(archive, path);
}

}  // namespace

absl::StatusOr<Strategy::Notes> ReadNotes(const std::string& path) {
  TESSERA_ASSIGN_OR_RETURN(const SafetensorsReader file, At(path, SafetensorsReader::Open(path)));
  return NotesOf(file);
}

}  // namespace internal

absl::Status Strategy::Save(const std::string& path, const Notes& notes) {
  const internal::StrategyState& s = *state_;
  if (!s.model) return s.CheckSetUp();
  Archive archive;
  for (const auto& [key, text] : notes)
    archive.metadata[absl::StrCat(internal::kNotes, key)] = text;
  TESSERA_ASSIGN_OR_RETURN(archive.tensors[internal::kRandom], internal::GatherKeys(s, s.replicas));
  TESSERA_ASSIGN_OR_RETURN(archive.tensors[internal::kValidationRandom],
                           internal::GatherKeys(s, s.evaluators));
  return s.AgreeOnStatus(first_rank() == 0 ? internal::Write(s, path, archive) : absl::OkStatus());
}

absl::StatusOr<Strategy::Notes> Strategy::Load(const std::string& path) {
  TESSERA_RETURN_IF_ERROR(state_->CheckSetUp());
  absl::StatusOr<internal::SafetensorsReader> file = internal::SafetensorsReader::Open(path);
  TESSERA_RETURN_IF_ERROR(state_->AgreeOnStatus(internal::At(path, file.status())));
  TESSERA_RETURN_IF_ERROR(
      state_->AgreeOnStatus(internal::At(path, internal::Restore(*state_, *file))));
  return internal::NotesOf(*file);
}

}  // namespace tessera
