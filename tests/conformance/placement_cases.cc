#include <list>

#include "tessera/base/status.h"
#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

absl::StatusOr<Json> Merge(const Json& names) {
  DeviceSpec spec;
  for (const Json& name : names) {
    TESSERA_ASSIGN_OR_RETURN(const DeviceSpec inner, DeviceSpec::Parse(name.get<std::string>()));
    spec = spec.MergedWith(inner);
  }
  return Json{{"job", OrNull(spec.job)},     {"replica", OrNull(spec.replica)},
              {"task", OrNull(spec.task)},   {"type", OrNull(spec.type)},
              {"index", OrNull(spec.index)}, {"canonical", spec.ToString()}};
}

// TensorFlow spells out the job, which for a tensor is always the local one.
absl::StatusOr<Json> FullName(const Tensor& tensor) {
  TESSERA_RETURN_IF_ERROR(tensor.Wait());
  return Json(absl::StrCat("/job:localhost/replica:0/task:0", tensor.device()));
}

Tensor ConstantOn(Context& context, const std::string& device) {
  const DeviceScope on(context, device);
  Tensor tensor = Constant({1.f, 2.f});
  Require(tensor.status());
  return tensor;
}

void ReplayPlace(Context& context, const Json& test) {
  context.SetDevicePolicy(ParseDevicePolicy(test.at("policy").get<std::string>()).value());
  const Tensor operand = ConstantOn(context, test.at("operand_on"));
  std::list<DeviceScope> scopes;
  scopes.emplace_front(context, std::nullopt);
  for (const Json& name : test.at("scopes")) {
    if (name.is_null()) {
      scopes.emplace_front(context, std::nullopt);
    } else {
      scopes.emplace_front(context, name.get<std::string>());
    }
  }
  const absl::StatusOr<std::string> name = scopes.front().name();
  if (test.contains("scope")) {
    Compare(name.ok() ? absl::StatusOr<Json>(Json(*name)) : name.status(), test["scope"],
            "the scope");
  }
  if (test.contains("constant"))
    Compare(FullName(Constant(context, 1.f)), test["constant"], "a constant");
  if (test.contains("op")) Compare(FullName(operand + operand), test["op"], "an op");
}

}  // namespace

void ReplayPlacement(const Json& test) {
  const std::string kind = test.at("kind");
  if (kind == "parse") return Compare(Merge(Json::array({test.at("spec")})), test, "parsing");
  if (kind == "merge") return Compare(Merge(test.at("specs")), test, "merging");
  const std::unique_ptr<Context> context = MakeContext({}, test.at("cpus"));
  context->SetSoftPlacement(test.at("soft_placement"));
  if (kind == "place") return ReplayPlace(*context, test);
  Compare(FullName(ConstantOn(*context, "CPU:0").To(test.at("to").get<std::string>())), test,
          "the copy");
}

}  // namespace tessera::conformance
