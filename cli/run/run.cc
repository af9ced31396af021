// `tessera run` execs the program, so it need not forward signals, streams or the exit status.
#include "cli/commands.h"
#include "cli/run/exec.h"
#include "cli/run/shares.h"
#include "tessera/base/status.h"

namespace tessera::cli {

absl::Status Run(const Flags& flags) {
  TESSERA_ASSIGN_OR_RETURN(std::vector<Share> shares, ClaimShares(flags.budgets, flags.program));
  TESSERA_RETURN_IF_ERROR(shares.front().Enter());
  Exec(flags.program);
}

}  // namespace tessera::cli
