#include "tessera/collective/network/ucc_context.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/collective/network/transport.h"

namespace tessera::internal {
namespace {

// The file descriptors that loading UCC, starting a context and reaching a first peer need at the
// same time, with a margin.
constexpr int kDescriptorsNeeded = 16;
// UCC's team ids have 15 bits.
constexpr int kTeamIdCount = 1 << 15;

struct IdleContext {
  UccContext context;
  ProcessStamp process{};
};

constinit MadeOnce<const UccApi> api;
constinit MadeOnce<std::vector<IdleContext>> idle_contexts;
// Guards `idle_contexts`. Also held while a context is started, which uses UCC's global state.
constinit ForkSafeMutex mutex;

// UCX reads these settings only from the environment, when it is loaded. Values that the user has
// set are kept.
const UccApi* LoadUcc(bool spans_hosts) {
  setenv("UCX_ERROR_SIGNALS", "", 0);  // No signal handlers.
  setenv("UCX_DEBUG_SIGNO", "0", 0);
  setenv("UCX_MEM_EVENTS", "n", 0);         // No patching of mmap.
  setenv("UCX_MM_ERROR_HANDLING", "y", 0);  // Without it, shared memory goes unused.
  setenv("UCX_MODULES", "^cuda", 0);
  setenv("UCX_WARN_UNUSED_ENV_VARS", "n", 0);
  setenv("UCC_TLS", "ucp,self", 0);
  // Pipeline a large all-reduce in fragments that fit in the cache.
  setenv("UCC_TL_UCP_ALLREDUCE_SRA_KN_PIPELINE", "thresh=1M:fragsize=1M:nfrags=2:pdepth=2:parallel",
         0);
  if (!spans_hosts) setenv("UCX_NET_DEVICES", "lo", 0);
  return new UccApi;
}

// UCC and UCX crash when they cannot open a descriptor, so check first that enough are free.
absl::Status CheckFreeDescriptors() {
  std::vector<int> opened;
  while (std::ssize(opened) < kDescriptorsNeeded) {
    const int descriptor = eventfd(0, EFD_CLOEXEC);
    if (descriptor < 0) break;
    opened.push_back(descriptor);
  }
  for (const int descriptor : opened) close(descriptor);
  if (std::ssize(opened) == kDescriptorsNeeded) return absl::OkStatus();
  return Exhausted("a collective between processes needs ", kDescriptorsNeeded,
                   " free file descriptors, and this process has ", opened.size(),
                   ". Raise the limit with ulimit -n, or close files.");
}

absl::Status StartStatus(ucc_status_t status) {
  if (status >= UCC_OK) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "UCC cannot start: ", Ucc().ucc_status_string(status),
               ". Check UCX_NET_DEVICES, and run with UCX_LOG_LEVEL=info for the cause.");
}

absl::StatusOr<UccContext> StartContext() {
  ucc_lib_config_h library_config = nullptr;
  TESSERA_RETURN_IF_ERROR(
      StartStatus(Ucc().ucc_lib_config_read(nullptr, nullptr, &library_config)));
  ucc_lib_params_t library_params = {};
  library_params.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE;
  library_params.thread_mode = UCC_THREAD_SINGLE;
  ucc_lib_h library = nullptr;
  const ucc_status_t started = Ucc().ucc_init_version(UCC_API_MAJOR, UCC_API_MINOR, &library_params,
                                                      library_config, &library);
  Ucc().ucc_lib_config_release(library_config);
  TESSERA_RETURN_IF_ERROR(StartStatus(started));

  ucc_context_config_h config = nullptr;
  TESSERA_RETURN_IF_ERROR(StartStatus(Ucc().ucc_context_config_read(library, nullptr, &config)));
  // The context is created without an out-of-band all-gather, because only then does UCC ask UCX to
  // survive a dead peer.
  const ucc_context_params_t params = {};
  UccContext context;
  const ucc_status_t created = Ucc().ucc_context_create(library, &params, config, &context.handle);
  Ucc().ucc_context_config_release(config);
  TESSERA_RETURN_IF_ERROR(StartStatus(created));
  return context;
}

absl::StatusOr<std::string> Load(bool spans_hosts) {
  absl::StatusOr<std::string> path = api.Get([&] { return LoadUcc(spans_hosts); }).library.path();
  if (path.ok()) return path;
  return Error(absl::StatusCode::kUnavailable, "UCC cannot be loaded (", path.status().message(),
               "). Install conda-forge's ucc, and add its lib folder to LD_LIBRARY_PATH.");
}

}  // namespace

const UccApi& Ucc() { return api.Get(); }

absl::StatusOr<std::string> LocateUcc() { return Load(/*spans_hosts=*/true); }

absl::StatusOr<UccContext> TakeUccContext(bool spans_hosts) {
  const std::lock_guard lock(mutex);
  TESSERA_RETURN_IF_ERROR(CheckFreeDescriptors());
  std::vector<IdleContext>& idle = idle_contexts.Get();
  std::erase_if(idle, [](const IdleContext& each) { return each.process.forked(); });
  if (idle.empty()) {
    TESSERA_RETURN_IF_ERROR(Load(spans_hosts).status());
    return StartContext();
  }
  const UccContext context = idle.back().context;
  idle.pop_back();
  return context;
}

void ReturnUccContext(UccContext context) {
  const std::lock_guard lock(mutex);
  if (context.next_team_id < kTeamIdCount) idle_contexts.Get().push_back({context});
}

}  // namespace tessera::internal
