#include "tessera/ops/libraries/onednn.h"

#include <xmmintrin.h>

#include "tessera/base/fork.h"

namespace tessera::internal::cpu {
namespace {

thread_local bool inside_onednn_loop = false;

const OneDnnApi* StartOneDnn() {
  auto* api = new OneDnnApi;
  if (!api->library.status().ok()) return api;
  api->dnnl_engine_create(&api->engine, dnnl_cpu, 0);
  // Disable oneDNN's global cache, because each slice caches its own plans.
  api->dnnl_set_primitive_cache_capacity(0);
  return api;
}

}  // namespace

const OneDnnApi& OneDnn() {
  static constinit MadeOnce<const OneDnnApi> api;
  return api.Get(StartOneDnn);
}

absl::Status LoadOneDnn() {
  const absl::Status& status = OneDnn().library.status();
  if (status.ok()) return status;
  return Error(absl::StatusCode::kUnavailable, "oneDNN cannot be loaded (", status.message(),
               "). Keep libtessera_dnnl.so and libtessera_cxx.so with tessera's other libraries.");
}

absl::Status OneDnnStatus(dnnl_status_t status, std::string_view call) {
  if (status == dnnl_success) return absl::OkStatus();
  if (status == dnnl_out_of_memory) {
    return Exhausted("oneDNN found no host memory for its own buffers. Free some, or raise the ",
                     "process's limit.");
  }
  return Error(
      status == dnnl_unimplemented ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
      call, " failed: ", OneDnn().dnnl_status2str(status),
      ". Set ONEDNN_VERBOSE=all to see its reason.");
}

bool ThreadPoolAdapter::get_in_parallel() const { return inside_onednn_loop; }

void ThreadPoolAdapter::parallel_for(int count, const std::function<void(int, int)>& body) {
  threads_.ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
    const bool was_inside = std::exchange(inside_onednn_loop, true);
    Watch([&] {
      for (int64_t i = begin; i < end; ++i) body(static_cast<int>(i), count);
    });
    inside_onednn_loop = was_inside;
  });
}

void ThreadPoolAdapter::Watch(absl::FunctionRef<void()> work) {
  // The flag is sticky, and the app may be reading it, so it is put back afterwards.
  const unsigned before = _mm_getcsr();
  _mm_setcsr(before & ~_MM_EXCEPT_INVALID);
  work();
  const unsigned after = _mm_getcsr();
  if ((after & _MM_EXCEPT_INVALID) != 0) saw_invalid_operation_ = true;
  _mm_setcsr(before | after);
}

}  // namespace tessera::internal::cpu
