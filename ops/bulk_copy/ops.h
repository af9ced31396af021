// Bulk copies, for compiled graphs and variables. BulkCopy takes raw addresses, not tensors.
#pragma once

#include <memory>

#include "tessera/device/op_params.h"
#include "tessera/ops/bulk_copy/kernels.h"
#include "tessera/runtime/device.h"

namespace tessera::internal {

// Queues the copies on `device`. Launches nothing if there are no ranges.
absl::Status LaunchBulkCopy(Device& device, BulkCopyParams copy);

// For a caller that launches or captures the kernel itself.
const OpDef& BulkCopyDef();
std::shared_ptr<const Params> NewBulkCopyParams(BulkCopyParams copy);

// The Snapshot op, which copies its input into new storage.
const OpDef& SnapshotDef();

}  // namespace tessera::internal
