// Collectives between nodes. A node is a process under UCC, and a card of a process under NCCL.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tessera/collective/request.h"
#include "tessera/runtime/device.h"

namespace tessera::internal {

// What a transport needs of the processes that it joins.
class Peers {
 public:
  // Sends `own` to all processes, and returns every process's message in rank order.
  virtual absl::StatusOr<std::vector<std::string>> Exchange(const std::string& own) = 0;
  // Fails once a peer has died or given up, or the deadline has passed. Every wait polls it.
  virtual absl::Status Check() = 0;

 protected:
  ~Peers() = default;
};

struct Exchange {
  struct Buffers {
    Device* device;
    const void* send;
    void* receive;
  };

  Collective collective;
  MergeOp merge;
  DType dtype;
  // Elements that each node sends, and that it receives.
  size_t send_count;
  size_t receive_count;
  int root;                      // A node.
  std::vector<Buffers> buffers;  // For each of this process's nodes.
};

class Transport {
 public:
  virtual ~Transport() = default;
  // Returns once the exchange is confirmed complete. After a failure, the transport must not be
  // used again.
  virtual absl::Status Run(const Exchange& exchange, Peers& peers) = 0;
};

// This process has the nodes from `first` on, one for each of `devices`.
struct Nodes {
  int count;
  int first;
  std::vector<Device*> devices;
};

// The UCC transport takes buffers in host memory, and cannot reduce float16 or bfloat16.
absl::StatusOr<std::unique_ptr<Transport>> ConnectUcc(const Nodes& nodes, bool spans_hosts,
                                                      Peers& peers);

// The NCCL transport takes buffers on the cards, and runs on the devices' own streams.
absl::StatusOr<std::unique_ptr<Transport>> ConnectNccl(const Nodes& nodes, Peers& peers);

// Each function loads its library, and returns the library's path or the reason that it cannot be
// loaded.
absl::StatusOr<std::string> LocateUcc();
absl::StatusOr<std::string> LocateNccl();

}  // namespace tessera::internal
