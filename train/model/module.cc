#include "tessera/train/module.h"

#include <algorithm>
#include <set>

#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/runtime/device_scope.h"

namespace tessera {

Parameter Module::Register(std::string name, Parameter parameter) {
  // A parameter that is registered again keeps its first name, so that it is trained only once.
  const bool is_new = std::ranges::count(parameters_, parameter, &NamedParameter::parameter) == 0;
  (is_new ? parameters_ : aliases_).push_back({std::move(name), parameter});
  return parameter;
}

void Module::RegisterAll(std::string_view prefix, const Module& child) {
  for (const Parameters* list : {&child.parameters_, &child.aliases_}) {
    for (const auto& [name, parameter] : *list)
      Register(absl::StrCat(prefix, ".", name), parameter);
  }
}

absl::Status Module::Initialize(Context& context, uint64_t seed) const {
  return Initialize(context, seed, "CPU:0");
}

absl::Status Module::Initialize(Context& context, uint64_t seed, std::string_view device) const {
  const DeviceScope on(context, device);
  const Generator random(seed);
  std::set<std::string_view> names;
  for (const auto& [name, parameter] : parameters_) {
    if (!names.insert(name).second) {
      return internal::Invalid("Two parameters are named ", internal::Quoted(name),
                               ". Rename one.");
    }
    TESSERA_RETURN_IF_ERROR(internal::At(name, parameter.Initialize(random)));
  }
  return absl::OkStatus();
}

absl::Status Module::MoveTo(Context& context, std::string_view device,
                            std::optional<DType> dtype) const {
  for (const auto& [name, parameter] : parameters_) {
    TESSERA_RETURN_IF_ERROR(
        internal::At(name, parameter.MoveTo(context, {std::string(device)}, dtype)));
  }
  return absl::OkStatus();
}

}  // namespace tessera
