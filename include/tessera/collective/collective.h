// Collectives. docs/collectives.md has the rules.
//
// Each member calls the same function on its own device and gets a pending tensor without blocking,
// so one thread can issue the calls of all members. A device's nth call with a given group key and
// instance key is matched with the nth such call of each peer. Ranks are assigned in the order of
// the devices' numbers. If anything goes wrong, every member's result fails.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "tessera/config/cluster.h"
#include "tessera/runtime/tensor.h"

#pragma GCC visibility push(default)
namespace tessera {

enum class MergeOp { kAdd, kMul, kMax, kMin };
// kDiv divides by the group size; integers round toward zero.
enum class FinalOp { kId, kDiv };

inline constexpr std::chrono::milliseconds kDefaultCollectiveTimeout = std::chrono::minutes(2);

struct CollectiveOptions {
  int group_size = 0;
  // A group key keeps its size and its members until a collective under it fails.
  int group_key = 0;
  int instance_key = 0;
  // "auto", "ring" or "nccl". This is only a hint: the members' locations decide the transport.
  std::string communication_hint{};
  // How long this member waits for the others.
  std::chrono::milliseconds timeout = kDefaultCollectiveTimeout;
};

// CollectiveOptions, and how to reduce.
struct AllReduceOptions {
  int group_size = 0;
  int group_key = 0;
  int instance_key = 0;
  MergeOp merge_op = MergeOp::kAdd;
  FinalOp final_op = FinalOp::kId;
  std::string communication_hint{};
  std::chrono::milliseconds timeout = kDefaultCollectiveTimeout;
};

// Merges in rank order, so every member gets the same bits on every run.
Tensor AllReduce(const Tensor& input, const AllReduceOptions& options);
// Reduces several tensors in one collective.
std::vector<Tensor> AllReduce(absl::Span<const Tensor> inputs, const AllReduceOptions& options);
// Like AllReduce, but rank r gets only the rth equal part along the first axis.
Tensor ReduceScatter(const Tensor& input, const AllReduceOptions& options);
// All inputs, joined along the first axis.
Tensor AllGather(const Tensor& input, const CollectiveOptions& options);
// Rank r gets the rth equal part of each input, joined along the first axis.
Tensor AllToAll(const Tensor& input, const CollectiveOptions& options);
// Gives every member the input of the one member that sets `is_source`. The other members' inputs
// supply only the dtype and the shape.
Tensor Broadcast(const Tensor& input, bool is_source, const CollectiveOptions& options);
// Returns an empty tensor that becomes ready once every member has arrived. Needs a DeviceScope.
Tensor Barrier(const CollectiveOptions& options);

struct JoinOptions {
  // How long to wait for the other ranks.
  std::chrono::milliseconds timeout = kDefaultCollectiveTimeout;
  // A rank that has sent nothing for this long counts as lost. A killed rank is noticed at once.
  std::chrono::milliseconds silence = std::chrono::seconds(15);
};

// Blocks until every rank of the job has called it. From then on, a key names the same group in all
// of the job's contexts, ranks are ordered by process and then by device, and Group::World spans
// the processes. Call it once, before the context's first collective.
absl::Status JoinJob(Context& context, const Cluster& cluster, const JoinOptions& options = {});

// Fails this context's waiting members of a group, and their peers.
absl::Status AbortGroup(Context& context, int group_key, std::string_view reason);

}  // namespace tessera
#pragma GCC visibility pop
