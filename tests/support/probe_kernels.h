#pragma once

#include "tessera/runtime/kernel.h"

namespace tessera {

absl::Status WaitOnCard(const KernelContext& context);
void OpenCardGate();
absl::Status MarkSmsOnCard(const KernelContext& context);

}  // namespace tessera
