// Contexts, their settings, and scopes. Plain structs are passed to and from Python as dicts.
#include <dlfcn.h>

#include "tessera/embed/python/binding/calls.h"

namespace tessera::python {
namespace {

using Name = std::string_view;
using OptionalName = std::optional<std::string_view>;

template <typename T>
std::optional<T> FieldOf(const nb::dict& fields, const char* name) {
  return nb::cast<std::optional<T>>(fields[name]);
}

std::optional<MemorySize> SizeOf(const nb::dict& fields, const char* name) {
  const nb::object size = fields[name];
  if (size.is_none()) return std::nullopt;
  return Checked(MemorySize::Parse(nb::str(size).c_str()));
}

VirtualDevice ToSlice(const nb::dict& fields) {
  return {.memory_limit = SizeOf(fields, "memory_limit"),
          .memory_reserve = SizeOf(fields, "memory_reserve"),
          .sm_count = FieldOf<int>(fields, "sm_count"),
          .cores = FieldOf<std::vector<int>>(fields, "cores").value_or(std::vector<int>()),
          .priority = FieldOf<int>(fields, "experimental_priority"),
          .ordinal = FieldOf<int>(fields, "experimental_device_ordinal"),
          .label = FieldOf<std::string>(fields, "label").value_or("")};
}

// A bare size is MiB.
nb::object ToPython(const std::optional<MemorySize>& size) {
  if (!size) return nb::none();
  if (size->is_percent()) return nb::cast(size->ToString());
  const int64_t bytes = size->BytesOf(0);
  if (bytes % MiB(1) == 0) return nb::cast(bytes / MiB(1));
  return nb::cast(static_cast<double>(bytes) / MiB(1));
}

nb::dict ToPython(const VirtualDevice& slice) {
  nb::dict fields;
  fields["memory_limit"] = ToPython(slice.memory_limit);
  fields["memory_reserve"] = ToPython(slice.memory_reserve);
  fields["sm_count"] = slice.sm_count;
  fields["experimental_priority"] = slice.priority;
  fields["experimental_device_ordinal"] = slice.ordinal;
  if (!slice.cores.empty()) fields["cores"] = slice.cores;
  if (!slice.label.empty()) fields["label"] = slice.label;
  return fields;
}

nb::dict ToPython(const PhysicalDevice& device) {
  nb::dict fields;
  fields["name"] = device.name;
  fields["device_type"] = device.type;
  fields["device_name"] = device.model;
  fields["uuid"] = device.uuid;
  fields["memory_bytes"] = device.memory_bytes;
  fields["cores"] = device.cores;
  fields["emulated"] = device.emulated;
  return fields;
}

nb::dict ToPython(const LogicalDevice& device) {
  nb::dict fields;
  fields["name"] = device.name;
  fields["device_type"] = device.type;
  fields["label"] = device.label;
  fields["physical_device"] = device.physical_device;
  fields["memory_limit_bytes"] = device.memory_limit_bytes;
  fields["sm_count"] = device.sm_count;
  fields["cores"] = device.cores;
  fields["emulated"] = device.emulated;
  return fields;
}

template <typename T>
nb::list ToPython(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(ToPython(item));
  return list;
}

// The fields of TensorFlow's ConfigProto.
nb::dict ToPython(const TfConfig& config) {
  nb::list splits;
  for (const auto& split : config.virtual_devices) {
    nb::dict fields;
    fields["memory_limit_mb"] = split.memory_limit_mb;
    fields["priority"] = split.priority;
    fields["device_ordinal"] = split.device_ordinal;
    splits.append(fields);
  }
  nb::dict fields;
  fields["device_count"] = config.device_count;
  fields["allow_soft_placement"] = config.allow_soft_placement;
  fields["intra_op_parallelism_threads"] = config.intra_op_parallelism_threads;
  fields["inter_op_parallelism_threads"] = config.inter_op_parallelism_threads;
  fields["allow_growth"] = config.allow_growth;
  fields["visible_device_list"] = config.visible_device_list;
  fields["virtual_devices"] = splits;
  return fields;
}

// Must be called before a context is made, because NVML loads the real driver when it lists the
// cards. If the driver is loaded already, the error is reported when a guest scope is opened.
void EnableGuestsWhereThereIsADriver() {
  if (dlopen("libnvidia-ml.so.1", RTLD_LAZY) != nullptr) GuestScope::Enable().IgnoreError();
}

template <typename Result, typename... Arguments>
auto Method(Result (*function)(Context&, Arguments...)) {
  return [function](const ContextHandle& self, Arguments... arguments) {
    return Call([&] { return function(*self.context, std::forward<Arguments>(arguments)...); });
  };
}

template <typename Scope, typename... Arguments>
std::shared_ptr<Scope> Open(const ContextHandle& self, Arguments... arguments) {
  const WithoutGil released;
  return std::make_shared<Scope>(*self.context, arguments...);
}

template <typename Scope>
ThreadBound* BindToThread(std::shared_ptr<Scope> scope) {
  return new ThreadBound([scope = std::move(scope)]() mutable { scope.reset(); });
}

void BindSettings(nb::class_<ContextHandle>& type) {
  type.def(
          "physical_devices",
          [](const ContextHandle& self, OptionalName kind, bool only_visible) {
            return ToPython(only_visible ? self.context->GetVisibleDevices(kind)
                                         : self.context->ListPhysicalDevices(kind));
          },
          nb::arg().none(), nb::arg())
      .def(
          "logical_devices",
          [](const ContextHandle& self, OptionalName kind) {
            return ToPython(Call([&] { return self.context->ListLogicalDevices(kind); }));
          },
          nb::arg().none())
      .def("set_visible_devices",
           Method(+[](Context& c, const std::vector<std::string>& names, OptionalName kind) {
             return c.SetVisibleDevices({names.begin(), names.end()}, kind);
           }),
           nb::arg(), nb::arg().none())
      .def("memory_growth", Method(+[](Context& c, Name name) { return c.GetMemoryGrowth(name); }))
      .def("set_memory_growth",
           Method(+[](Context& c, Name name, bool on) { return c.SetMemoryGrowth(name, on); }))
      .def("slices",
           [](const ContextHandle& self, Name name) -> nb::object {
             const auto slices = Checked(self.context->GetVirtualDeviceConfiguration(name));
             return slices ? nb::object(ToPython(*slices)) : nb::none();
           })
      .def("set_slices",
           [](const ContextHandle& self, Name name, const std::vector<nb::dict>& given) {
             std::vector<VirtualDevice> slices;
             std::ranges::transform(given, std::back_inserter(slices), ToSlice);
             Call([&] { return self.context->SetVirtualDeviceConfiguration(name, slices); });
           })
      .def("reconfigure_slice",
           [](const ContextHandle& self, const nb::dict& fields) {
             WaitInterruptibly([context = self.context, slice = ToSlice(fields)] {
               return context->ReconfigureSlice(slice);
             });
           })
      .def("reconfigure",
           [](const ContextHandle& self, const std::string& config) {
             WaitInterruptibly([context = self.context, parsed = Checked(ParseConfig(config))] {
               return context->Reconfigure(parsed);
             });
           })
      .def("config",
           [](const ContextHandle& self) {
             return ConfigToJson(Checked(self.context->GetConfig()));
           })
      .def("tf_config", [](const ContextHandle& self) {
        return ToPython(Checked(self.context->GetTfConfig()).config);
      });
}

void BindSwitches(nb::class_<ContextHandle>& type) {
  using Self = const ContextHandle&;
  type.def_prop_rw(
          "soft_placement", [](Self self) { return self.context->soft_placement(); },
          [](Self self, bool on) { self.context->SetSoftPlacement(on); })
      .def_prop_rw(
          "log_placement", [](Self self) { return self.context->log_placement(); },
          [](Self self, bool on) { self.context->SetLogPlacement(on); })
      .def_prop_rw(
          "device_policy",
          [](Self self) { return DevicePolicyName(self.context->device_policy()); },
          [](Self self, Name name) {
            self.context->SetDevicePolicy(Checked(ParseDevicePolicy(name)));
          })
      .def_prop_rw(
          "intra_op_threads", [](Self self) { return self.context->intra_op_threads(); },
          [](Self self, int count) { Checked(self.context->SetIntraOpThreads(count)); })
      .def_prop_rw(
          "inter_op_threads", [](Self self) { return self.context->inter_op_threads(); },
          [](Self self, int count) { Checked(self.context->SetInterOpThreads(count)); });
}

void BindRunning(nb::class_<ContextHandle>& type) {
  type.def("initialize", Method(+[](Context& c) { return c.Initialize(); }))
      .def(
          "sync",
          [](const ContextHandle& self, const std::optional<std::string>& name) {
            WaitInterruptibly([context = self.context, name] {
              return name ? context->Sync(*name) : context->Sync();
            });
          },
          nb::arg().none())
      .def("trim",
           Method(+[](Context& c, OptionalName name) { return name ? c.Trim(*name) : c.Trim(); }),
           nb::arg().none())
      .def("device_stats", Method(+[](Context& c, Name name) { return c.GetDeviceStats(name); }))
      .def("reset_peak_stats",
           Method(+[](Context& c, Name name) { return c.ResetPeakStats(name); }))
      .def("memory_info",
           [](const ContextHandle& self, Name name) {
             const MemoryInfo info = Call([&] { return self.context->GetMemoryInfo(name); });
             return std::map<std::string, int64_t>{{"current", info.current_bytes},
                                                   {"peak", info.peak_bytes},
                                                   {"reserved", info.reserved_bytes},
                                                   {"limit", info.limit_bytes},
                                                   {"failed_allocations", info.failed_allocations}};
           })
      .def(
          "enter_device",
          [](const ContextHandle& self, OptionalName name) {
            const auto scope =
                name ? Open<DeviceScope>(self, *name) : Open<DeviceScope>(self, std::nullopt);
            std::string merged = Checked(scope->name());
            return nb::make_tuple(nb::cast(BindToThread(scope), nb::rv_policy::take_ownership),
                                  merged);
          },
          nb::arg().none())
      .def("enter_guest", [](const ContextHandle& self, Name name) {
        const auto scope = Open<GuestScope>(self, name);
        Checked(scope->status());
        return BindToThread(scope);
      });
}

}  // namespace

// Destroying a context waits for its threads.
ContextHandle::~ContextHandle() {
  const WithoutGil released;
  context.reset();
}

void BindContexts(nb::module_& module) {
  nb::class_<ContextHandle> type(module, "Context");
  type.def_static("from_environment", [] {
    EnableGuestsWhereThereIsADriver();
    return new ContextHandle{Checked(Context::FromEnvironment())};
  });
  type.def_static(
      "create",
      [](OptionalName config, const std::optional<std::vector<std::string>>& emulated_sizes) {
        ContextOptions options;
        if (emulated_sizes) {
          EmulatedGpus gpus;
          for (const std::string& size : *emulated_sizes) {
            gpus.memory_bytes.push_back(Checked(MemorySize::Parse(size)).BytesOf(0));
          }
          options.platforms = {MakeEmulatedPlatform(gpus)};
        }
        EnableGuestsWhereThereIsADriver();
        SharedContext context = std::make_unique<Context>(options);
        if (config) Checked(context->Configure(Checked(ParseConfig(*config))));
        return new ContextHandle{std::move(context)};
      },
      nb::arg().none(), nb::arg().none());
  BindSettings(type);
  BindSwitches(type);
  BindRunning(type);
  module.def("load_config",
             [](const std::string& path) { return ConfigToJson(Checked(LoadConfig(path))); });
  module.def("parse_device_spec", [](Name name) {
    const DeviceSpec spec = Checked(DeviceSpec::Parse(name));
    return nb::make_tuple(spec.job, spec.replica, spec.task, spec.type, spec.index);
  });
}

}  // namespace tessera::python
