#include <algorithm>
#include <cstring>
#include <thread>

#include "absl/strings/numbers.h"
#include "tessera/base/exit_guard.h"
#include "tessera/base/status.h"
#include "tessera/collective/network/transport.h"
#include "tessera/collective/network/ucc_context.h"

#define TESSERA_UCC(function, ...) \
  TESSERA_RETURN_IF_ERROR(Status(Ucc().function(__VA_ARGS__), #function))

namespace tessera::internal {
namespace {

// How many int64s Confirm sends to each node. UCC would route a smaller all-to-all through other
// nodes, which would not test every link.
constexpr size_t kWordsToEach = 32;

class UccTransport final : public Transport {
 public:
  explicit UccTransport(UccContext context) : context_(context) {}

  // After a failure, UCC may still write to the collective's buffers, but only during a call of
  // ucc_context_progress. So the context of a failed transport is never used again.
  ~UccTransport() override {
    const ExitGuard guard;
    if (!is_idle_ || !guard.admitted()) return;
    if (Ucc().ucc_team_destroy(team_) == UCC_OK) ReturnUccContext(context_);
  }

  absl::Status Connect(const Nodes& nodes, Peers& peers) {
    peers_ = &peers;
    node_count_ = nodes.count;
    const auto done = [](void*) { return UCC_OK; };
    const ucc_oob_coll_t oob = {AllGather,
                                done,
                                done,
                                this,
                                static_cast<uint32_t>(nodes.count),
                                static_cast<uint32_t>(nodes.first)};
    TESSERA_ASSIGN_OR_RETURN(const int id, AgreeOnTeamId());
    context_.next_team_id = id + 1;
    ucc_team_params_t team = {};
    team.mask = UCC_TEAM_PARAM_FIELD_OOB | UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE |
                UCC_TEAM_PARAM_FIELD_ID;
    team.id = id;
    team.oob = oob;
    team.ep = nodes.first;
    team.ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG;
    TESSERA_UCC(ucc_team_create_post, &context_.handle, 1, &team, &team_);
    const absl::Status made =
        Await([&] { return Ucc().ucc_team_create_test(team_); }, "making a team");
    is_idle_ = made.ok();
    return made;
  }

  // UCC's own timeout flag stays off: with it, a collective whose peer has died can report success.
  absl::Status Run(const Exchange& exchange, Peers& peers) override {
    peers_ = &peers;
    is_idle_ = false;
    constexpr ucc_coll_type_t kTypes[] = {UCC_COLL_TYPE_ALLREDUCE, UCC_COLL_TYPE_REDUCE_SCATTER,
                                          UCC_COLL_TYPE_ALLGATHER, UCC_COLL_TYPE_ALLTOALL,
                                          UCC_COLL_TYPE_BCAST};
    constexpr ucc_reduction_op_t kOps[] = {UCC_OP_SUM, UCC_OP_PROD, UCC_OP_MAX, UCC_OP_MIN};
    constexpr ucc_datatype_t kDTypes[] = {TESSERA_DTYPE_TABLE(TESSERA_DTYPE_UCC)};
    const ucc_datatype_t dtype = kDTypes[static_cast<int>(exchange.dtype)];
    const auto& [device, send, receive] = exchange.buffers[0];
    ucc_coll_args_t args = {};
    args.coll_type = kTypes[static_cast<int>(exchange.collective)];
    args.op = kOps[static_cast<int>(exchange.merge)];
    args.root = exchange.root;
    args.src.info = {const_cast<void*>(send), exchange.send_count, dtype, UCC_MEMORY_TYPE_HOST};
    args.dst.info = {receive, exchange.receive_count, dtype, UCC_MEMORY_TYPE_HOST};
    if (exchange.collective == Collective::kBroadcast) {
      if (send != nullptr) std::memcpy(receive, send, exchange.send_count * SizeOf(exchange.dtype));
      args.src.info = args.dst.info;
    }
    TESSERA_RETURN_IF_ERROR(Complete(args));
    TESSERA_RETURN_IF_ERROR(Confirm());
    is_idle_ = true;
    return absl::OkStatus();
  }

 private:
  // Returns the lowest team id above all those that any node's context has used.
  absl::StatusOr<int> AgreeOnTeamId() {
    TESSERA_ASSIGN_OR_RETURN(const std::vector<std::string> offers,
                             peers_->Exchange(absl::StrCat(context_.next_team_id)));
    int id = 0;
    for (const std::string& offer : offers) {
      int offered = 0;
      if (!absl::SimpleAtoi(offer, &offered)) return Status(UCC_ERR_INVALID_PARAM, "naming a team");
      id = std::max(id, offered);
    }
    return id;
  }

  absl::Status Complete(ucc_coll_args_t args) {
    ucc_coll_req_h request = nullptr;
    TESSERA_UCC(ucc_collective_init, &args, &request, team_);
    TESSERA_UCC(ucc_collective_post, request);
    TESSERA_RETURN_IF_ERROR(Await([&] { return ucc_collective_test(request); }, "the collective"));
    TESSERA_UCC(ucc_collective_finalize, request);
    return absl::OkStatus();
  }

  // UCC can report success for a collective that failed on a broken link, so the links are tested
  // with data afterwards. Every node sends a sequence number to every node, and an all-reduce then
  // counts the nodes that received all of them.
  absl::Status Confirm() {
    const size_t count = kWordsToEach * node_count_;
    std::vector<int64_t> sent(count, ++confirmations_);
    std::vector<int64_t> received(count);
    TESSERA_RETURN_IF_ERROR(Complete(UCC_COLL_TYPE_ALLTOALL, sent.data(), received.data(), count));
    int64_t own = received == sent ? 1 : 0;
    int64_t all = 0;
    TESSERA_RETURN_IF_ERROR(Complete(UCC_COLL_TYPE_ALLREDUCE, &own, &all, 1));
    return Status(all == node_count_ ? UCC_OK : UCC_ERR_NO_RESOURCE, "reaching a peer");
  }

  absl::Status Complete(ucc_coll_type_t type, int64_t* send, int64_t* receive, size_t count) {
    ucc_coll_args_t args = {};
    args.coll_type = type;
    args.op = UCC_OP_SUM;
    args.src.info = {send, count, UCC_DT_INT64, UCC_MEMORY_TYPE_HOST};
    args.dst.info = {receive, count, UCC_DT_INT64, UCC_MEMORY_TYPE_HOST};
    return Complete(args);
  }

  static ucc_status_t AllGather(void* own, void* all, size_t bytes, void* self, void** request) {
    *request = self;
    const auto parts = static_cast<UccTransport*>(self)->peers_->Exchange(
        std::string(static_cast<char*>(own), bytes));
    if (!parts.ok()) return UCC_ERR_NO_MESSAGE;
    for (size_t i = 0; i < parts->size(); ++i) {
      if ((*parts)[i].size() != bytes) return UCC_ERR_INVALID_PARAM;
      std::memcpy(static_cast<char*>(all) + i * bytes, (*parts)[i].data(), bytes);
    }
    return UCC_OK;
  }

  absl::Status Status(ucc_status_t status, std::string_view what) const {
    if (status >= UCC_OK) return absl::OkStatus();
    TESSERA_RETURN_IF_ERROR(peers_->Check());
    return Error(absl::StatusCode::kUnavailable, "UCC failed in ", what, ": ",
                 Ucc().ucc_status_string(status),
                 ". Check that the hosts reach each other; UCX_NET_DEVICES picks the interface.");
  }

  absl::Status Await(absl::FunctionRef<ucc_status_t()> test, std::string_view what) const {
    ucc_status_t status = UCC_OK;
    for (int64_t polls = 1; (status = test()) > UCC_OK; ++polls) {
      Ucc().ucc_context_progress(context_.handle);
      if (polls % 16 != 0) continue;
      TESSERA_RETURN_IF_ERROR(peers_->Check());
      std::this_thread::yield();
    }
    return Status(status, what);
  }

  UccContext context_;
  bool is_idle_ = false;    // True if the team exists and has no unfinished collective.
  Peers* peers_ = nullptr;  // Of the call in progress.
  int node_count_ = 0;
  int64_t confirmations_ = 0;
  ucc_team_h team_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectUcc(const Nodes& nodes, bool spans_hosts,
                                                      Peers& peers) {
  TESSERA_ASSIGN_OR_RETURN(const UccContext context, TakeUccContext(spans_hosts));
  auto transport = std::make_unique<UccTransport>(context);
  TESSERA_RETURN_IF_ERROR(transport->Connect(nodes, peers));
  return transport;
}

}  // namespace tessera::internal
