// Programs for the passes of a card, and the rule that their results must keep.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tessera/graph/graph.h"
#include "tessera/nn.h"
#include "tessera/tests/support/matchers.h"

namespace tessera::internal {

// Random constants that every dtype holds exactly, so that a program can run in float64 too.
class CaseWeights {
 public:
  explicit CaseWeights(DType dtype) : dtype_(dtype) {}
  // The same tensor for the same arguments. Its first use must not be traced.
  Tensor operator()(int name, const Shape& shape, double scale = 1);
  Tensor Integers(const std::vector<int64_t>& values);

 private:
  DType dtype_;
  std::map<std::string, Tensor> made_;
};

struct FusionCase {
  std::string name;
  DType dtype;
  Shape shape;
  // On Hopper. A kernel that is split counts once. 0 leaves it open.
  size_t most_kernels;
  std::function<Tensor(const Tensor&, CaseWeights&)> body;
};

std::vector<FusionCase> LayerCases();
// A seeded random program of every kind of op that generated kernels compute.
FusionCase RandomCase(unsigned seed);

using CaseBody = std::function<Tensor(const Tensor&)>;
Graph TraceOf(const CaseBody& body, const Tensor& x);

// Expects that `run` is about as near to float64 as eager execution is, or nearer.
void ExpectNoWorseThanEager(const FusionCase& each,
                            const std::function<Tensor(const CaseBody&, const Tensor&)>& run);

}  // namespace tessera::internal
