#pragma once

#include "tessera/collective/call.h"
#include "tessera/collective/network/route.h"
#include "tessera/collective/network/transport.h"

namespace tessera::internal {

// Runs a collective between nodes: each node's members first combine their inputs on one of them,
// so that the transport sees one rank for each node. `calls` are this process's, whose first node
// is `first_node`. `source_rank` is a broadcast's.
absl::Status RunBetweenNodes(const Calls& calls, const Route& route, int first_node,
                             int source_rank, Transport& transport, Peers& peers);

}  // namespace tessera::internal
