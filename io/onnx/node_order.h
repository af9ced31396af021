#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tessera/io/onnx/format.pb.h"

namespace tessera::internal::onnx {

using NodeList = google::protobuf::RepeatedPtrField<file::Node>;

// Puts each node after those whose outputs it or its subgraphs read, and otherwise keeps the
// file's order. It fails for a cycle.
absl::StatusOr<std::vector<const file::Node*>> TopologicalOrder(const NodeList& nodes);

}  // namespace tessera::internal::onnx
