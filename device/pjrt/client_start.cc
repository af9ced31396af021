// Client::Get: from a config's entry to a running client.
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/device/pjrt/client.h"

namespace tessera::internal::pjrt {
namespace {

using Options = std::map<std::string, std::string>;

// The result points into both strings.
PJRT_NamedValue ToNamedValue(const std::string& name, const std::string& text) {
  PJRT_NamedValue value = {};
  value.struct_size = PJRT_NamedValue_STRUCT_SIZE;
  value.name = name.data();
  value.name_size = name.size();
  value.value_size = 1;
  if (text == "true" || text == "false") {
    value.type = PJRT_NamedValue_kBool;
    value.bool_value = text == "true";
  } else if (absl::SimpleAtoi(text, &value.int64_value)) {
    value.type = PJRT_NamedValue_kInt64;
  } else if (absl::SimpleAtof(text, &value.float_value)) {
    value.type = PJRT_NamedValue_kFloat;
  } else {
    value.type = PJRT_NamedValue_kString;
    value.string_value = text.data();
    value.value_size = text.size();
  }
  return value;
}

absl::StatusOr<PJRT_Client*> Create(const PJRT_Api& api, const Options& options) {
  std::vector<PJRT_NamedValue> values;
  for (const auto& [name, text] : options) values.push_back(ToNamedValue(name, text));
  TESSERA_PJRT_ARGS(PJRT_Client_Create, args);
  args.create_options = values.data();
  args.num_options = values.size();
  TESSERA_RETURN_IF_ERROR(ToStatus(api, api.PJRT_Client_Create(&args)));
  return args.client;
}

// XLA's GPU plug-ins preallocate most of a card unless `preallocate` is false. There is no way to
// ask whether a plug-in has that option, and one that lacks it may reject it. So try with the
// option first, and retry without it if the error names it.
absl::StatusOr<PJRT_Client*> CreateWithoutPreallocation(const PJRT_Api& api, const Options& given) {
  Options options = given;
  const bool is_added = options.try_emplace("preallocate", "false").second;
  absl::StatusOr<PJRT_Client*> client = Create(api, options);
  const bool is_unknown = absl::StrContains(client.status().message(), "preallocate");
  return is_added && is_unknown ? Create(api, given) : client;
}

// XLA's CPU plug-in aborts on a count that it cannot use.
absl::Status CheckDeviceCountOption(const Options& options) {
  constexpr int kMaxCpuDevices = 256;
  const auto entry = options.find("cpu_device_count");
  int count = 0;
  if (entry == options.end() ||
      (absl::SimpleAtoi(entry->second, &count) && count >= 1 && count <= kMaxCpuDevices)) {
    return absl::OkStatus();
  }
  return Invalid("cpu_device_count is ", entry->second, ". Give 1 to ", kMaxCpuDevices, ".");
}

class Clients {
 public:
  absl::StatusOr<Client*> Get(const std::string& path, const Options& options) {
    const std::lock_guard lock(mutex_);
    TESSERA_ASSIGN_OR_RETURN(const PJRT_Api* api, LoadApi(path));
    for (const auto& [key, client] : clients_) {
      if (key.first != api || !client->forked()) continue;
      return Refused(
          "the plug-in was loaded before the process was forked, and its threads do not ",
          "survive a fork. Fork first, or start the child with exec.");
    }
    if (const auto known = clients_.find({api, options}); known != clients_.end()) {
      return known->second.get();
    }
    TESSERA_RETURN_IF_ERROR(Initialize(*api));
    TESSERA_PJRT_ARGS(PJRT_Client_AddressableDevices, args);
    TESSERA_ASSIGN_OR_RETURN(args.client, CreateWithoutPreallocation(*api, options));
    TESSERA_RETURN_IF_ERROR(ToStatus(*api, api->PJRT_Client_AddressableDevices(&args)));
    std::vector<PJRT_Device*> devices(args.addressable_devices,
                                      args.addressable_devices + args.num_addressable_devices);
    std::unique_ptr<Client>& client = clients_[{api, options}];
    client = std::make_unique<Client>(*api, args.client, std::move(devices));
    return client.get();
  }

 private:
  absl::Status Initialize(const PJRT_Api& api) {
    if (initialized_.contains(&api)) return absl::OkStatus();
    TESSERA_PJRT_ARGS(PJRT_Plugin_Initialize, args);
    TESSERA_RETURN_IF_ERROR(ToStatus(api, api.PJRT_Plugin_Initialize(&args)));
    initialized_.insert(&api);
    return absl::OkStatus();
  }

  ForkSafeMutex mutex_;  // Guards `initialized_` and `clients_`.
  std::set<const PJRT_Api*> initialized_;
  std::map<std::pair<const PJRT_Api*, Options>, std::unique_ptr<Client>> clients_;
};

}  // namespace

absl::StatusOr<Client*> Client::Get(const Plugin& plugin) {
  if (plugin.path.empty()) return Invalid("it has no path. Give that of its shared library.");
  TESSERA_RETURN_IF_ERROR(CheckDeviceCountOption(plugin.options));
  // Prefix a bare file name with "./", or dlopen would search the system's library folders.
  const std::filesystem::path path = UserPath(plugin.path);
  static constinit MadeOnce<Clients> clients;
  return clients.Get().Get(path.has_parent_path() ? path : "." / path, plugin.options);
}

}  // namespace tessera::internal::pjrt
