#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/collective/collective.h"
#include "tessera/internal/forward.h"

#pragma GCC visibility push(default)
namespace tessera {

// A fixed set of devices whose collectives need no keys: each member's nth call is matched with the
// other members' nth calls. The calling member is the device on which the op is placed. Copies
// refer to the same group.
class Group {
 public:
  // `devices` are names or labels of one type, in rank order.
  static absl::StatusOr<Group> Create(
      Context& context, const std::vector<std::string>& devices,
      std::chrono::milliseconds timeout = kDefaultCollectiveTimeout);

  // Like Create, but the group also contains the devices that the other processes of the context's
  // job pass to their own World calls. All processes must name the same number of devices, and
  // create their world groups in the same order. Blocks until all have called it.
  static absl::StatusOr<Group> World(Context& context, const std::vector<std::string>& devices,
                                     std::chrono::milliseconds timeout = kDefaultCollectiveTimeout);

  int size() const;
  // The rank of the first of devices().
  int first_rank() const;
  // This process's members, in rank order.
  const std::vector<std::string>& devices() const;
  // "in-process", "nccl" or "ucc".
  std::string_view transport() const;

  // These behave like the functions of the same names in collective.h.
  Tensor AllReduce(const Tensor& input, MergeOp merge = MergeOp::kAdd,
                   FinalOp final = FinalOp::kId) const;
  std::vector<Tensor> AllReduce(absl::Span<const Tensor> inputs, MergeOp merge = MergeOp::kAdd,
                                FinalOp final = FinalOp::kId) const;
  Tensor ReduceScatter(const Tensor& input, MergeOp merge = MergeOp::kAdd,
                       FinalOp final = FinalOp::kId) const;
  Tensor AllGather(const Tensor& input) const;
  Tensor AllToAll(const Tensor& input) const;
  Tensor Broadcast(const Tensor& input, int root_rank) const;
  Tensor Barrier() const;
  // Fails every member that waits, and every later call.
  void Abort(std::string_view reason) const;

 private:
  friend struct internal::Access;

  explicit Group(std::shared_ptr<const internal::GroupState> state) : state_(std::move(state)) {}

  std::shared_ptr<const internal::GroupState> state_;
};

}  // namespace tessera
#pragma GCC visibility pop
