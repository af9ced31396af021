#include "tessera/embed/python/binding/calls.h"

namespace tessera::python {
namespace {

std::chrono::milliseconds Milliseconds(double seconds) {
  constexpr double kYear = 365.0 * 24 * 3600;
  if (!(seconds >= 0)) {
    throw nb::value_error("The timeout is negative or NaN. Give seconds, or 0 for the default.");
  }
  if (seconds == 0) return kDefaultCollectiveTimeout;
  return std::chrono::milliseconds(
      static_cast<int64_t>(std::ceil(std::min(seconds, kYear) * 1000)));
}

AllReduceOptions Reducing(const CollectiveOptions& keys, int merge, bool divides) {
  return {keys.group_size,
          keys.group_key,
          keys.instance_key,
          static_cast<MergeOp>(merge),
          divides ? FinalOp::kDiv : FinalOp::kId,
          keys.communication_hint,
          keys.timeout};
}

}  // namespace

void BindCollectives(nb::module_& m) {
  using Keys = const CollectiveOptions&;
  nb::class_<CollectiveOptions>(m, "Keys").def(
      "__init__", [](CollectiveOptions* self, int size, int group, int instance,
                     const std::string& hint, double seconds) {
        new (self) CollectiveOptions{size, group, instance, hint, Milliseconds(seconds)};
      });
  m.def("all_reduce", Wrapped(+[](const Tensor& x, Keys keys, int merge, bool divides) {
          return AllReduce(x, Reducing(keys, merge, divides));
        }));
  m.def("reduce_scatter", Wrapped(+[](const Tensor& x, Keys keys, int merge, bool divides) {
          return ReduceScatter(x, Reducing(keys, merge, divides));
        }));
  m.def("all_gather", Wrapped(AllGather));
  m.def("all_to_all", Wrapped(AllToAll));
  m.def("broadcast", Wrapped(Broadcast));
  m.def("barrier", Wrapped(Barrier));
  m.def("abort_group", Wrapped(+[](const ContextHandle& handle, int key, std::string_view reason) {
          return AbortGroup(*handle.context, key, reason);
        }));
  m.def("join_job", [](const ContextHandle& handle, double seconds) {
    const Cluster cluster = Checked(DetectCluster());
    WaitInterruptibly([context = handle.context, cluster, seconds] {
      return JoinJob(*context, cluster, {.timeout = Milliseconds(seconds)});
    });
    return nb::make_tuple(cluster.rank, cluster.world_size, cluster.local_rank, cluster.launcher);
  });
}

}  // namespace tessera::python
