// ops.jsonl and gradients.jsonl.
#include <algorithm>
#include <map>

#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

Attrs ToAttrs(const Json& given) {
  Attrs attrs;
  for (const auto& [name, value] : given.items()) {
    if (value.is_boolean()) {
      attrs.Set(name, value.get<bool>());
    } else if (value.is_string()) {
      attrs.Set(name, ToDType(value));
    } else if (value.is_array()) {
      const auto numbers = value.get<std::vector<int64_t>>();
      attrs.Set(name, Ints(numbers.begin(), numbers.end()));
    } else {
      attrs.Set(name, value.get<int64_t>());
    }
  }
  return attrs;
}

std::vector<Tensor> Run(const Json& call, const std::vector<Tensor>& inputs) {
  const std::string op = call.at("op");
  // An unknown op must not pass for an expected error.
  if (std::ranges::count(ListOps(), op, &OpDef::name) == 0)
    throw Mismatch("cannot run the op " + op);
  return Execute(op, inputs, ToAttrs(call.at("attrs")));
}

}  // namespace

void ReplayOp(const Json& test, const Settings& settings) {
  const std::unique_ptr<Context> context = MakeContext(settings, 1);
  const DeviceScope on(*context, settings.device_type);
  std::vector<Tensor> inputs;
  for (const Json& input : test.at("inputs")) inputs.push_back(ToTensor(input));
  const auto run = [&] { return Run(test, inputs); };
  const std::vector<Tensor> outputs = settings.captures_inputs ? Function(run)() : run();
  if (CompareStatus(outputs[0].Wait(), test, "the op")) return;
  if (outputs.size() != test.at("outputs").size()) throw Mismatch("the number of outputs differs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    CompareTensor(outputs[i], test["outputs"][i], "output " + std::to_string(i));
  }
}

void ReplayGradient(const Json& test, const Settings& settings) {
  const std::unique_ptr<Context> context = MakeContext(settings, test.at("cpus"));
  const DeviceScope on(*context, settings.device_type);
  GradientTape tape;
  std::map<std::string, Tensor> values;
  for (const auto& [name, input] : test.at("inputs").items())
    tape.Watch(values[name] = ToTensor(input));
  for (const Json& step : test.at("steps")) {
    const DeviceScope for_step(*context, DeviceFor(settings, step.value("device", "")));
    std::vector<Tensor> arguments;
    for (const Json& name : step.at("args")) arguments.push_back(values.at(name));
    const std::vector<Tensor> outputs = Run(step, arguments);
    for (size_t i = 0; i < step.at("results").size(); ++i)
      values[step["results"][i]] = outputs.at(i);
  }
  const Tensor& target = values.at(test.at("target"));
  if (CompareStatus(target.Wait(), test, "the target")) return;
  CompareTensor(target, test.at("value"), "the target");
  std::vector<GradientTape::Source> sources;
  for (const auto& [name, want] : test.at("gradients").items())
    sources.emplace_back(values.at(name));
  const std::vector<Tensor> gradients =
      tape.Gradient(target, sources, ToTensor(test.at("upstream")));
  auto gradient = gradients.begin();
  for (const auto& [name, want] : test.at("gradients").items()) {
    const std::string what = "the gradient of " + name;
    if (gradient->is_null() != want.is_null())
      throw Mismatch(what + (want.is_null() ? " is not null" : " is null"));
    if (!want.is_null()) CompareTensor(*gradient, want, what);
    ++gradient;
  }
}

}  // namespace tessera::conformance
