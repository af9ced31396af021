// The driver's memory pools, from which asynchronous allocations come.
//
// A pool takes memory from the card in large steps, and keeps freed memory for reuse. So a slice is
// charged for what the pool holds on its behalf, which is at least its live allocations.
#pragma once

#include "tessera/embed/stand_in/charge.h"

namespace tessera::stand_in {

// If another thread is using a pool, these two functions do nothing instead of waiting.

// Refunds the memory that pools have released, as they do when the program synchronizes.
void RefundReleasedPoolMemory();
// If `bytes` do not fit the budget, makes the pools release idle memory, as the driver does when
// the card is full.
void TrimPoolsIfOverBudget(const ChargedAccounts& accounts, size_t bytes);

}  // namespace tessera::stand_in
