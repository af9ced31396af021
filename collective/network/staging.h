#pragma once

#include "tessera/collective/call.h"
#include "tessera/collective/network/route.h"
#include "tessera/collective/network/transport.h"

namespace tessera::internal {

// Runs a collective between nodes. Each node's members first combine their inputs on one member's
// device, so that the transport sees one rank for each node. `calls` are this process's calls, and
// `first_node` is its first node. `source_rank` matters only for a broadcast.
//
// A returned error leaves the transport unusable. A failure that all processes have agreed on, such
// as a slice being out of memory, is stored in `agreed` instead, and the transport stays usable.
absl::Status RunBetweenNodes(const Calls& calls, const Route& route, int first_node,
                             int source_rank, Transport& transport, Peers& peers,
                             absl::Status& agreed);

}  // namespace tessera::internal
