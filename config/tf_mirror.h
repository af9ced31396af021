#pragma once

#include "tessera/config/tf_config.h"

namespace tessera::internal {

// The ConfigProto that TensorFlow's own context reports for these settings. Unlike ExportTfConfig,
// this does not fill in priorities and ordinals that only some cards have. It adds a note that
// TensorFlow would not start with them.
absl::StatusOr<TfExport> MirrorTfConfig(const Config& config, const Machine& machine);

}  // namespace tessera::internal
