#pragma once

#include "tessera/collective/call.h"
#include "tessera/collective/network/route.h"
#include "tessera/collective/network/transport.h"

namespace tessera::internal {

// Runs a collective between nodes: each node's members first combine their inputs on one of them,
// so that the transport sees one rank for each node. `calls` are this process's, whose first node
// is `first_node`. `source_rank` is a broadcast's.
//
// An error leaves the transport unusable. A failure that all processes have agreed on, such as a
// full slice, does not: that goes to `agreed`.
absl::Status RunBetweenNodes(const Calls& calls, const Route& route, int first_node,
                             int source_rank, Transport& transport, Peers& peers,
                             absl::Status& agreed);

}  // namespace tessera::internal
