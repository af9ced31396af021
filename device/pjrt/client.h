// A plug-in's devices, buffers and executables, as C++ objects.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "tessera/base/fork.h"
#include "tessera/config/config.h"
#include "tessera/device/backend.h"
#include "tessera/device/pjrt/api.h"

namespace tessera::internal::pjrt {

// A one-dimensional, immutable buffer on one of the plug-in's devices.
struct Array {
  std::shared_ptr<PJRT_Buffer> buffer{};
  DType dtype = DType::kUInt8;
  size_t bytes = 0;
  // Known only for an array that was uploaded. See hlo::LargestIndex.
  std::optional<int64_t> largest_index{};
};

using LoadedExecutable = std::shared_ptr<PJRT_LoadedExecutable>;

// The result buffers of an execution or a copy that has been queued, and its completion event.
struct Queued {
  std::vector<std::shared_ptr<PJRT_Buffer>> results;
  std::shared_ptr<Event> done;
};

struct MemoryUsage {
  int64_t in_use = 0;
  std::optional<int64_t> peak{};
  std::optional<int64_t> limit{};
};

// Every method is thread-safe.
class Client {
 public:
  // How many executables a client keeps for later calls.
  static constexpr size_t kMaxExecutables = 1024;

  // The process has one client for each library and set of options, and never destroys it: starting
  // one is slow, and a TPU admits only one.
  static absl::StatusOr<Client*> Get(const Plugin& plugin);

  Client(const PJRT_Api& api, PJRT_Client* client, std::vector<PJRT_Device*> devices)
      : api_(api), client_(client), devices_(std::move(devices)) {}

  const std::vector<PJRT_Device*>& devices() const { return devices_; }
  absl::StatusOr<std::string> ModelOf(PJRT_Device* device) const;
  // Absent if the plug-in does not report it.
  std::optional<MemoryUsage> MemoryOf(PJRT_Device* device) const;
  bool forked() const { return process_.forked(); }

  // `from` may be reused on return.
  absl::StatusOr<Array> Upload(PJRT_Device* device, DType dtype, const void* from,
                               size_t bytes) const;
  // Waits for the array's contents.
  absl::Status Download(const Array& array, void* to) const;
  // `to` must stay valid until the event is done.
  absl::StatusOr<std::shared_ptr<Event>> StartDownload(const Array& array, void* to) const;
  absl::StatusOr<Queued> CopyTo(PJRT_Device* device, const Array& array) const;

  // Compiles StableHLO text, or finds it in the cache. The executable can run on any of the
  // client's devices.
  absl::StatusOr<LoadedExecutable> Compile(const std::string& text);
  absl::StatusOr<Queued> Execute(PJRT_Device* device, const LoadedExecutable& executable,
                                 absl::Span<const Array> arguments, size_t result_count) const;

 private:
  struct Cached {
    std::string text;
    LoadedExecutable executable;
  };

  std::shared_ptr<PJRT_Buffer> TakeOwnership(PJRT_Buffer* buffer) const;
  absl::StatusOr<LoadedExecutable> CompileUncached(const std::string& text) const;

  const PJRT_Api& api_;
  PJRT_Client* const client_;
  const std::vector<PJRT_Device*> devices_;
  const ProcessStamp process_;
  std::mutex mutex_;
  std::list<Cached> cache_ ABSL_GUARDED_BY(mutex_);  // Most recently used first.
  absl::flat_hash_map<std::string_view, std::list<Cached>::iterator> by_text_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal::pjrt
