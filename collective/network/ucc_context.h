// UCC's library, and the contexts that a process keeps of it.
#pragma once

#include <ucc/api/ucc.h>

#include "absl/status/statusor.h"
#include "tessera/base/shared_library.h"

namespace tessera::internal {

struct UccApi {
  SharedLibrary library{"libucc.so.1"};
  TESSERA_FUNCTION(ucc_status_string);
  TESSERA_FUNCTION(ucc_lib_config_read);
  TESSERA_FUNCTION(ucc_lib_config_release);
  TESSERA_FUNCTION(ucc_init_version);
  TESSERA_FUNCTION(ucc_context_config_read);
  TESSERA_FUNCTION(ucc_context_config_release);
  TESSERA_FUNCTION(ucc_context_create);
  TESSERA_FUNCTION(ucc_context_progress);
  TESSERA_FUNCTION(ucc_team_create_post);
  TESSERA_FUNCTION(ucc_team_create_test);
  TESSERA_FUNCTION(ucc_team_destroy);
  TESSERA_FUNCTION(ucc_collective_init);
  TESSERA_FUNCTION(ucc_collective_post);
  TESSERA_FUNCTION(ucc_collective_finalize);
};

// Usable once TakeUccContext has succeeded.
const UccApi& Ucc();

// A context is never destroyed, because that would wait without a deadline for peers that may be
// gone. Each context holds file descriptors and megabytes of memory, so one that has not failed is
// reused for later teams.
struct UccContext {
  ucc_context_h handle = nullptr;
  // No id is used twice, so that a late message for an earlier team cannot reach a later one.
  int next_team_id = 0;
};

// An idle context, or a new one.
absl::StatusOr<UccContext> TakeUccContext(bool spans_hosts);
// Makes `context` available for reuse. The context must have no team and no collective in progress.
void ReturnUccContext(UccContext context);

}  // namespace tessera::internal
