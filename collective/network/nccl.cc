// The NCCL transport. Its communicators are non-blocking, so that all waiting happens in tessera's
// polling loop, which can abort when a peer dies or a deadline passes.
#include <nccl.h>

#include <cstring>
#include <thread>

#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"
#include "tessera/collective/network/transport.h"

#define TESSERA_NCCL(function, ...) \
  TESSERA_RETURN_IF_ERROR(NcclStatus(Api().function(__VA_ARGS__), #function))

namespace tessera::internal {
namespace {

struct NcclApi {
  SharedLibrary library{"libnccl.so.2"};
  TESSERA_FUNCTION(ncclGetErrorString);
  TESSERA_FUNCTION(ncclGetUniqueId);
  TESSERA_FUNCTION(ncclCommInitRankConfig);
  TESSERA_FUNCTION(ncclCommGetAsyncError);
  TESSERA_FUNCTION(ncclCommAbort);
  TESSERA_FUNCTION(ncclGroupStart);
  TESSERA_FUNCTION(ncclGroupEnd);
  TESSERA_FUNCTION(ncclAllReduce);
  TESSERA_FUNCTION(ncclReduceScatter);
  TESSERA_FUNCTION(ncclAllGather);
  TESSERA_FUNCTION(ncclBroadcast);
  TESSERA_FUNCTION(ncclSend);
  TESSERA_FUNCTION(ncclRecv);
};

const NcclApi& Api() {
  static constinit MadeOnce<const NcclApi> api;
  return api.Get();
}

absl::Status NcclStatus(ncclResult_t result, std::string_view call) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable, call, " failed: ", Api().ncclGetErrorString(result),
               ". Run with NCCL_DEBUG=WARN for the cause.");
}

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const Nodes& nodes)
      : node_count_(nodes.count), communicators_(nodes.devices.size()) {}
  // Uses ncclCommAbort because, unlike ncclCommDestroy, it does not wait for the peers.
  ~NcclTransport() override {
    for (ncclComm_t communicator : communicators_) {
      if (communicator != nullptr) Api().ncclCommAbort(communicator);
    }
  }

  absl::Status Connect(const Nodes& nodes, Peers& peers) {
    ncclUniqueId id = {};
    if (nodes.first == 0) TESSERA_NCCL(ncclGetUniqueId, &id);
    TESSERA_ASSIGN_OR_RETURN(const auto ids, peers.Exchange(std::string(id.internal, sizeof(id))));
    ids.front().copy(id.internal, sizeof(id));
    return InGroup(peers, [&](size_t i) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      const auto start = [&] {
        return NcclStatus(Api().ncclCommInitRankConfig(&communicators_[i], nodes.count, id,
                                                       nodes.first + static_cast<int>(i), &config),
                          "ncclCommInitRankConfig");
      };
      return nodes.devices[i]->backend().cuda_interop()->RunInContext(start);
    });
  }

  absl::Status Run(const Exchange& exchange, Peers& peers) override {
    std::vector<StreamLoan> loans;
    loans.reserve(exchange.buffers.size());
    for (const auto& buffers : exchange.buffers)
      loans.push_back(buffers.device->backend().lender()->Lend());
    TESSERA_RETURN_IF_ERROR(InGroup(peers, [&](size_t i) {
      return Queue(exchange, exchange.buffers[i], communicators_[i],
                   static_cast<cudaStream_t>(loans[i].cuda_stream));
    }));
    for (const auto& buffers : exchange.buffers) {
      TESSERA_ASSIGN_OR_RETURN(const std::shared_ptr<Event> done,
                               buffers.device->stream().Record());
      TESSERA_RETURN_IF_ERROR(Await(peers, [&] { return done->IsDone(); }));
      TESSERA_RETURN_IF_ERROR(done->Wait());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status InGroup(Peers& peers, absl::FunctionRef<absl::Status(size_t)> for_node) {
    TESSERA_RETURN_IF_ERROR(NcclStatus(Api().ncclGroupStart(), "ncclGroupStart"));
    absl::Status status;
    for (size_t i = 0; status.ok() && i < communicators_.size(); ++i) status = for_node(i);
    status.Update(NcclStatus(Api().ncclGroupEnd(), "ncclGroupEnd"));
    return status.ok() ? Await(peers, [] { return true; }) : status;
  }

  // Checks NCCL's error state after calling `done`, because NCCL's kernels also finish when it has
  // failed.
  absl::Status Await(Peers& peers, absl::FunctionRef<bool()> done) {
    for (;; std::this_thread::yield()) {
      bool finished = done();
      for (ncclComm_t communicator : communicators_) {
        ncclResult_t state = ncclSuccess;
        TESSERA_NCCL(ncclCommGetAsyncError, communicator, &state);
        TESSERA_RETURN_IF_ERROR(NcclStatus(state, "NCCL"));
        finished &= state == ncclSuccess;
      }
      if (finished) return absl::OkStatus();
      TESSERA_RETURN_IF_ERROR(peers.Check());
    }
  }

  absl::Status Queue(const Exchange& e, const Exchange::Buffers& b, ncclComm_t communicator,
                     cudaStream_t stream) const {
    constexpr ncclRedOp_t kOps[] = {ncclSum, ncclProd, ncclMax, ncclMin};
    constexpr ncclDataType_t kDTypes[] = {TESSERA_DTYPE_TABLE(TESSERA_DTYPE_NCCL)};
    const ncclRedOp_t op = kOps[static_cast<int>(e.merge)];
    const ncclDataType_t dtype = kDTypes[static_cast<int>(e.dtype)];
    if (e.collective == Collective::kAllReduce) {
      TESSERA_NCCL(ncclAllReduce, b.send, b.receive, e.send_count, dtype, op, communicator, stream);
    } else if (e.collective == Collective::kReduceScatter) {
      TESSERA_NCCL(ncclReduceScatter, b.send, b.receive, e.receive_count, dtype, op, communicator,
                   stream);
    } else if (e.collective == Collective::kAllGather) {
      TESSERA_NCCL(ncclAllGather, b.send, b.receive, e.send_count, dtype, communicator, stream);
    } else if (e.collective == Collective::kBroadcast) {
      TESSERA_NCCL(ncclBroadcast, b.send != nullptr ? b.send : b.receive, b.receive,
                   e.receive_count, dtype, e.root, communicator, stream);
    } else {
      const size_t count = e.send_count / node_count_;
      for (int node = 0; node < node_count_; ++node) {
        const size_t offset = node * count * SizeOf(e.dtype);
        TESSERA_NCCL(ncclSend, static_cast<const char*>(b.send) + offset, count, dtype, node,
                     communicator, stream);
        TESSERA_NCCL(ncclRecv, static_cast<char*>(b.receive) + offset, count, dtype, node,
                     communicator, stream);
      }
    }
    return absl::OkStatus();
  }

  const int node_count_;
  std::vector<ncclComm_t> communicators_;
};

}  // namespace

absl::StatusOr<std::string> LocateNccl() { return Api().library.path(); }

absl::StatusOr<std::unique_ptr<Transport>> ConnectNccl(const Nodes& nodes, Peers& peers) {
  TESSERA_RETURN_IF_ERROR(Api().library.status());
  auto transport = std::make_unique<NcclTransport>(nodes);
  TESSERA_RETURN_IF_ERROR(transport->Connect(nodes, peers));
  return transport;
}

}  // namespace tessera::internal
