// The GPU benchmarks print "name<TAB>seconds" lines. compare.py makes the table.
#pragma once

#include <memory>
#include <vector>

#include "benchmarks/timing.h"
#include "tessera/benchmarks/floors.h"
#include "tessera/tessera.h"

namespace tessera::benchmarks {

void Ops();
void Collectives();
void Isolation();

// Ends the program on an error.
void Require(const absl::Status& status);
std::unique_ptr<Context> SplitCard(const std::vector<VirtualDevice>& slices);
Tensor Random(Context& context, int slice, const Shape& shape);
// timing::Race, which also checks that no op has failed.
void Race(Context& context, const std::vector<timing::Contender>& contenders, int calls);

template <typename Op>
std::function<void()> Discarding(Op op) {
  return [op] { static_cast<void>(op()); };
}

}  // namespace tessera::benchmarks
