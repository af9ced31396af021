// For a build without NCCL's header. Collectives between cards then use device copies within a
// process, and host memory between processes.
#include "tessera/collective/network/transport.h"

namespace tessera::internal {

absl::StatusOr<std::string> LocateNccl() {
  return absl::UnavailableError(
      "this tessera was built without NCCL. Install it or set NCCL_HOME, and build again.");
}

absl::StatusOr<std::unique_ptr<Transport>> ConnectNccl(const Nodes&, Peers&) {
  return LocateNccl().status();
}

}  // namespace tessera::internal
