// `tessera infer`: runs an ONNX model in a slice, and says how long that took.
#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/setup.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/base/table.h"
#include "tessera/io/safetensors.h"
#include "tessera/runtime/stats/device_json.h"

namespace tessera::cli {
namespace {

using Tensors = OnnxModel::Tensors;

struct Inference {
  std::string device;
  Tensors inputs{};
  Tensors outputs{};
  double first_us = 0;
  double median_us = 0;
  int64_t weight_bytes = 0;
  int64_t peak_bytes = 0;
};

// Reports a bad file, name or flag as INVALID_ARGUMENT, so that the command exits with 2. Running
// out of memory and internal errors are not the user's mistakes, so they keep their codes.
template <typename T>
absl::StatusOr<T> AsInvalidArgument(absl::StatusOr<T> result) {
  const absl::Status& status = result.status();
  if (status.ok() || absl::IsResourceExhausted(status) || absl::IsInternal(status)) return result;
  return internal::Invalid(status.message());
}

// Floating inputs are random. Other inputs are all 1, which is valid for token ids and masks.
Tensor MadeUpInput(const OnnxValueInfo& info, const Generator& random) {
  Ints dims;
  for (const OnnxValueInfo::Axis& axis : info.shape.value_or(std::vector<OnnxValueInfo::Axis>())) {
    // A dynamic axis gets size 1, except that a key-value cache starts empty. An empty cache is
    // consistent with an attention mask of one token.
    const bool is_cache = axis.name.starts_with("past") && axis.name.find('+') == std::string::npos;
    dims.push_back(axis.size >= 0 ? axis.size : int64_t{!is_cache});
  }
  return kFloatingTypes.contains(info.dtype) ? random.Normal(Shape(dims), info.dtype)
                                             : Fill(Shape(dims), true, info.dtype);
}

std::string Summary(const std::string& name, const Tensor& tensor) {
  return absl::StrCat(name, ": ", DTypeName(tensor.dtype()), tensor.shape().ToString());
}

absl::StatusOr<Tensors> InputsFor(Context& context, const OnnxModel& model, const Flags& flags) {
  if (flags.inputs_path) {
    TESSERA_ASSIGN_OR_RETURN(Archive archive,
                             LoadSafetensors(context, *flags.inputs_path, model.device()));
    return std::move(archive.tensors);
  }
  const DeviceScope scope(context, model.device());
  const Generator random(0);
  Tensors inputs;
  std::vector<std::string> summaries;
  for (const OnnxValueInfo& info : model.inputs()) {
    const Tensor& input = inputs[info.name] = MadeUpInput(info, random);
    TESSERA_RETURN_IF_ERROR(internal::At(info.ToString(), input.status()));
    summaries.push_back(Summary(info.name, input));
  }
  if (!inputs.empty()) {
    Note(absl::StrCat("there is no --inputs, so these are made up: ",
                      absl::StrJoin(summaries, ", ")));
  }
  return inputs;
}

// In microseconds.
absl::StatusOr<double> TimeOneCall(const OnnxModel& model, Inference& run) {
  run.outputs.clear();
  const auto start = std::chrono::steady_clock::now();
  run.outputs = model(run.inputs);
  for (const auto& [name, output] : run.outputs) TESSERA_RETURN_IF_ERROR(output.Wait());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

absl::Status Measure(const OnnxModel& model, int repeat, Inference& run) {
  TESSERA_ASSIGN_OR_RETURN(run.first_us, TimeOneCall(model, run));
  std::vector<double> times = {run.first_us};
  if (repeat > 1) {
    // On a card the second call captures the model's kernels, so it is not counted either.
    TESSERA_RETURN_IF_ERROR(TimeOneCall(model, run).status());
    times.resize(repeat);
    for (double& time : times) {
      TESSERA_ASSIGN_OR_RETURN(time, TimeOneCall(model, run));
    }
  }
  std::ranges::sort(times);
  run.median_us = times[times.size() / 2];
  return absl::OkStatus();
}

std::string InferenceAsJson(const Inference& run, const Flags& flags) {
  using Json = nlohmann::ordered_json;
  const auto describe = [](const Tensors& tensors) {
    Json all = Json::object();
    for (const auto& [name, tensor] : tensors) {
      const auto dims = tensor.shape().dims();
      all[name] = {{"dtype", DTypeName(tensor.dtype())},
                   {"shape", std::vector(dims.begin(), dims.end())}};
    }
    return all;
  };
  return internal::Dump({{"device", run.device},
                         {"inputs", describe(run.inputs)},
                         {"inputs_are_made_up", !flags.inputs_path},
                         {"outputs", describe(run.outputs)},
                         {"repeat", flags.repeat},
                         {"first_us", run.first_us},
                         {"median_us", run.median_us},
                         {"weight_bytes", run.weight_bytes},
                         {"peak_bytes", run.peak_bytes}},
                        2);
}

std::string InferenceAsText(const Inference& run, const Flags& flags) {
  std::string text;
  for (const auto& [name, tensor] : run.inputs) {
    absl::StrAppend(&text, "input   ", Summary(name, tensor), "\n");
  }
  for (const auto& [name, tensor] : run.outputs) {
    absl::StrAppend(&text, "output  ", Summary(name, tensor), "\n");
  }
  const auto milliseconds = [](double us) { return absl::StrFormat("%.3f ms", us / 1000); };
  return absl::StrCat(
      text, "\n",
      internal::FormatTable(
          {{"DEVICE", "FIRST CALL", absl::StrCat("MEDIAN OF ", flags.repeat), "WEIGHTS", "PEAK"},
           {run.device, milliseconds(run.first_us), milliseconds(run.median_us),
            FormatBytes(run.weight_bytes), FormatBytes(run.peak_bytes)}}));
}

}  // namespace

absl::Status Infer(const Flags& flags) {
  TESSERA_ASSIGN_OR_RETURN(const std::unique_ptr<Context> context, Start(flags));
  const OnnxOptions options = {flags.device, ParseDType(flags.dtype)};
  TESSERA_ASSIGN_OR_RETURN(const OnnxModel model,
                           AsInvalidArgument(OnnxModel::Load(*context, flags.model_path, options)));
  Inference run = {std::string(model.device())};
  TESSERA_ASSIGN_OR_RETURN(MemoryInfo memory, context->GetMemoryInfo(run.device));
  run.weight_bytes = memory.current_bytes;
  TESSERA_ASSIGN_OR_RETURN(run.inputs, AsInvalidArgument(InputsFor(*context, model, flags)));
  const absl::Status measured = Measure(model, flags.repeat, run);
  if (absl::IsInvalidArgument(measured) && !flags.inputs_path) {
    Note("the inputs that were made up may not suit this model. Give real ones with --inputs.");
  }
  TESSERA_RETURN_IF_ERROR(measured);
  TESSERA_ASSIGN_OR_RETURN(memory, context->GetMemoryInfo(run.device));
  run.peak_bytes = memory.peak_bytes;
  if (flags.outputs_path) {
    TESSERA_RETURN_IF_ERROR(SaveSafetensors({run.outputs}, *flags.outputs_path));
  }
  return Print(flags.json ? InferenceAsJson(run, flags) : InferenceAsText(run, flags));
}

}  // namespace tessera::cli
