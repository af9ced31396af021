// For a build without NCCL's header. Cards then meet through copies, or through the host.
#include "tessera/collective/network/transport.h"

namespace tessera::internal {

bool HasNccl() { return false; }

absl::StatusOr<std::unique_ptr<Transport>> ConnectNccl(const Nodes&, Peers&) {
  return absl::UnavailableError(
      "this tessera was built without NCCL. Install it, and build again.");
}

}  // namespace tessera::internal
