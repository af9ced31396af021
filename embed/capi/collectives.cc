#include "tessera/collective/collective.h"
#include "tessera/embed/capi/handles.h"
#include "tessera/runtime/device_scope.h"

namespace tessera::capi {
namespace {

absl::StatusOr<Tensor> Issue(const Tensor& input, const tessera_collective_options& o) {
  const auto timeout =
      o.timeout_ms == 0 ? kDefaultCollectiveTimeout : std::chrono::milliseconds(o.timeout_ms);
  const CollectiveOptions plain = {o.group_size, o.group_key, o.instance_key, "", timeout};
  const AllReduceOptions reducing = {o.group_size,
                                     o.group_key,
                                     o.instance_key,
                                     static_cast<MergeOp>(o.merge_op),
                                     o.divide != 0 ? FinalOp::kDiv : FinalOp::kId,
                                     "",
                                     timeout};
  switch (o.collective) {
    case TESSERA_ALL_REDUCE:
      return AllReduce(input, reducing);
    case TESSERA_REDUCE_SCATTER:
      return ReduceScatter(input, reducing);
    case TESSERA_ALL_GATHER:
      return AllGather(input, plain);
    case TESSERA_ALL_TO_ALL:
      return AllToAll(input, plain);
    case TESSERA_BROADCAST:
      return Broadcast(input, o.is_source != 0, plain);
    case TESSERA_BARRIER:
      return Barrier(plain);
    default:
      return internal::Invalid("there is no collective ", o.collective,
                               ". Use TESSERA_ALL_REDUCE or one of its kin.");
  }
}

}  // namespace

// A definition inside a namespace does not inherit the visibility that the header gives it.
#pragma GCC visibility push(default)
extern "C" {

tessera_status* tessera_collective(tessera_context* context, const tessera_tensor* input,
                                   const tessera_collective_options* options,
                                   tessera_tensor** output) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, input, options, output);
    TESSERA_RETURN_IF_ERROR(CheckOptions(options));
    const DeviceScope scope(*context->value, input->value.device());
    TESSERA_ASSIGN_OR_RETURN(const Tensor result, Issue(input->value, *options));
    return Give(result, output);
  });
}

tessera_status* tessera_abort_group(tessera_context* context, int32_t group_key,
                                    const char* reason) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, reason);
    return AbortGroup(*context->value, group_key, reason);
  });
}

tessera_status* tessera_join_job(tessera_context* context, int32_t* rank, int32_t* world_size) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(context, rank, world_size);
    TESSERA_ASSIGN_OR_RETURN(const Cluster cluster, DetectCluster());
    TESSERA_RETURN_IF_ERROR(JoinJob(*context->value, cluster));
    *rank = cluster.rank;
    *world_size = cluster.world_size;
    return absl::OkStatus();
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace tessera::capi
