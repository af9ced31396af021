// oneDNN, which is loaded on first use. It starts no threads, and runs on those that tessera passes
// to it.
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_threadpool.h>

#include <atomic>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

#include "absl/functional/function_ref.h"
#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"
#include "tessera/device/stream.h"

// Calls a function of oneDNN, and returns from the caller if that fails. The ForkGuard delays
// fork() during the call: oneDNN generates kernels on first use while holding locks, and a child
// forked at that moment would deadlock on them.
#define TESSERA_DNNL(function, ...) \
  TESSERA_RETURN_IF_ERROR((ForkGuard(), OneDnnStatus(OneDnn().function(__VA_ARGS__), #function)))

namespace tessera::internal::cpu {

struct OneDnnApi {
  SharedLibrary library{"libtessera_dnnl.so"};
  TESSERA_FUNCTION(dnnl_convolution_backward_data_primitive_desc_create);
  TESSERA_FUNCTION(dnnl_convolution_backward_weights_primitive_desc_create);
  TESSERA_FUNCTION(dnnl_convolution_forward_primitive_desc_create);
  TESSERA_FUNCTION(dnnl_engine_create);
  TESSERA_FUNCTION(dnnl_get_effective_cpu_isa);
  TESSERA_FUNCTION(dnnl_memory_create);
  TESSERA_FUNCTION(dnnl_memory_desc_create_with_strides);
  TESSERA_FUNCTION(dnnl_memory_desc_create_with_tag);
  TESSERA_FUNCTION(dnnl_memory_desc_destroy);
  TESSERA_FUNCTION(dnnl_memory_desc_equal);
  TESSERA_FUNCTION(dnnl_memory_desc_get_blob);
  TESSERA_FUNCTION(dnnl_memory_desc_get_size);
  TESSERA_FUNCTION(dnnl_memory_destroy);
  TESSERA_FUNCTION(dnnl_post_ops_append_binary);
  TESSERA_FUNCTION(dnnl_post_ops_append_eltwise);
  TESSERA_FUNCTION(dnnl_post_ops_create);
  TESSERA_FUNCTION(dnnl_post_ops_destroy);
  TESSERA_FUNCTION(dnnl_primitive_attr_create);
  TESSERA_FUNCTION(dnnl_primitive_attr_destroy);
  TESSERA_FUNCTION(dnnl_primitive_attr_set_post_ops);
  TESSERA_FUNCTION(dnnl_primitive_attr_set_scratchpad_mode);
  TESSERA_FUNCTION(dnnl_primitive_create);
  TESSERA_FUNCTION(dnnl_primitive_desc_destroy);
  TESSERA_FUNCTION(dnnl_primitive_desc_query_md);
  TESSERA_FUNCTION(dnnl_primitive_destroy);
  TESSERA_FUNCTION(dnnl_primitive_execute);
  TESSERA_FUNCTION(dnnl_reorder_primitive_desc_create);
  TESSERA_FUNCTION(dnnl_set_primitive_cache_capacity);
  TESSERA_FUNCTION(dnnl_status2str);
  TESSERA_FUNCTION(dnnl_stream_destroy);
  TESSERA_FUNCTION(dnnl_threadpool_interop_set_max_concurrency);
  TESSERA_FUNCTION(dnnl_threadpool_interop_sgemm);
  TESSERA_FUNCTION(dnnl_threadpool_interop_stream_create);
  dnnl_engine_t engine = nullptr;
};

// Loads oneDNN, or returns why it cannot be loaded. After a failure, nothing else in this header
// may be called.
absl::Status LoadOneDnn();
const OneDnnApi& OneDnn();
absl::Status OneDnnStatus(dnnl_status_t status, std::string_view call);

// Implements oneDNN's thread pool interface on `threads`. It always reports `count` threads, even
// if the size of `threads` has changed since the plan was made.
class ThreadPoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  ThreadPoolAdapter(Threads& threads, int count) : threads_(threads), count_(count) {}

  int get_num_threads() const override { return count_; }
  bool get_in_parallel() const override;
  void parallel_for(int count, const std::function<void(int, int)>& body) override;
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  // Runs `work`, and notes whether it raises the processor's flag for an invalid operation.
  // parallel_for does so for each task.
  void Watch(absl::FunctionRef<void()> work);
  bool saw_invalid_operation() const { return saw_invalid_operation_; }

 private:
  Threads& threads_;
  const int count_;
  std::atomic<bool> saw_invalid_operation_ = false;
};

}  // namespace tessera::internal::cpu
