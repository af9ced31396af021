// What one member asks of a collective, as plain values.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "tessera/collective/collective.h"
#include "tessera/ops/combine/kernels.h"
#include "tessera/runtime/attrs.h"

namespace tessera::internal {

enum class Collective { kAllReduce, kReduceScatter, kAllGather, kAllToAll, kBroadcast, kBarrier };
std::string_view NameOf(Collective collective);

// The part of a Request that the matcher sees.
struct Terms {
  Collective collective = Collective::kAllReduce;
  int group_size = 0;
  // Wider than the user's keys, to leave room for Groups and for gradients.
  int64_t group_key = 0;
  int64_t instance_key = 0;
  std::chrono::milliseconds timeout = kDefaultCollectiveTimeout;
  MergeOp merge = MergeOp::kAdd;
  FinalOp final = FinalOp::kId;
  bool is_source = false;
  int root = -1;  // If not -1, the source's rank, in place of is_source.
  // The communication_hint is unknown. The mistake is recorded here so that the op's shape rule can
  // report it.
  bool has_bad_hint = false;
};

struct Request : Terms {
  // For a Group: the MemberNumber of each of this process's devices in it.
  Ints devices{};
};

// Group keys below kFirstGroupHandleKey are the user's. Groups within one process are numbered from
// there, and Groups that span a job from kFirstWorldKey.
inline constexpr int64_t kFirstGroupHandleKey = int64_t{1} << 32;
inline constexpr int64_t kFirstWorldKey = int64_t{1} << 60;
inline constexpr int kMaxGroupSize = 1024;
inline constexpr auto kLongestTimeout = std::chrono::days(365);
// Added to the instance key of a gradient's collectives, so that they never match forward ones.
inline constexpr int64_t kGradientKeyStep = int64_t{1} << 33;

Reduction ReductionOf(MergeOp merge);

struct TensorType {
  bool operator==(const TensorType&) const = default;

  DType dtype;
  Shape shape;
};
using TensorTypes = absl::InlinedVector<TensorType, 1>;

}  // namespace tessera::internal
