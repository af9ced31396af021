// The collectives whose members are matched by an explicit group key and instance key.
#include "tessera/collective/collective.h"

#include "absl/strings/match.h"
#include "tessera/base/status.h"
#include "tessera/collective/collective_ops.h"
#include "tessera/collective/rendezvous.h"

namespace tessera {
namespace {

using internal::Collective;
using internal::Request;

template <typename Options>
Request RequestFor(Collective collective, const Options& options) {
  const auto is = [&](std::string_view hint) {
    return absl::EqualsIgnoreCase(options.communication_hint, hint);
  };
  const bool known = options.communication_hint.empty() || is("auto") || is("ring") || is("nccl");
  Request request = {{.collective = collective,
                      .group_size = options.group_size,
                      .group_key = options.group_key,
                      .instance_key = options.instance_key,
                      .timeout = options.timeout,
                      .has_bad_hint = !known}};
  if constexpr (std::is_same_v<Options, AllReduceOptions>) {
    request.merge = options.merge_op;
    request.final = options.final_op;
  }
  return request;
}

template <typename Options>
Tensor IssueOne(Collective collective, const Tensor& input, const Options& options) {
  return std::move(internal::Issue(RequestFor(collective, options), {&input, 1})[0]);
}

}  // namespace

Tensor AllReduce(const Tensor& input, const AllReduceOptions& options) {
  return IssueOne(Collective::kAllReduce, input, options);
}

std::vector<Tensor> AllReduce(absl::Span<const Tensor> inputs, const AllReduceOptions& options) {
  const auto results = internal::Issue(RequestFor(Collective::kAllReduce, options), inputs);
  return {results.begin(), results.end()};
}

Tensor ReduceScatter(const Tensor& input, const AllReduceOptions& options) {
  return IssueOne(Collective::kReduceScatter, input, options);
}

Tensor AllGather(const Tensor& input, const CollectiveOptions& options) {
  return IssueOne(Collective::kAllGather, input, options);
}

Tensor AllToAll(const Tensor& input, const CollectiveOptions& options) {
  return IssueOne(Collective::kAllToAll, input, options);
}

Tensor Broadcast(const Tensor& input, bool is_source, const CollectiveOptions& options) {
  Request request = RequestFor(Collective::kBroadcast, options);
  request.is_source = is_source;
  return internal::Issue(request, {&input, 1})[0];
}

Tensor Barrier(const CollectiveOptions& options) {
  return internal::Issue(RequestFor(Collective::kBarrier, options), {})[0];
}

absl::Status AbortGroup(Context& context, int group_key, std::string_view reason) {
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, internal::RuntimeOf(context));
  runtime->Get<internal::Rendezvous>().Abort(group_key, reason);
  return absl::OkStatus();
}

}  // namespace tessera
