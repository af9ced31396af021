#include "benchmarks/gpu.h"

namespace tessera::benchmarks {
namespace {

void Among(int members, const floors::Call& copy) {
  const std::unique_ptr<Context> context = SplitCard(std::vector<VirtualDevice>(members, {GiB(3)}));
  std::vector<std::string> names;
  std::vector<Tensor> large;
  std::vector<Tensor> small;
  for (int i = 0; i < members; ++i) {
    names.push_back("GPU:" + std::to_string(i));
    large.push_back(Random(*context, i, {MiB(256) / 4}));
    small.push_back(Random(*context, i, {KiB(1) / 4}));
  }
  const Group group = Group::Create(*context, names).value();
  const auto all = [&](const char* name, const std::vector<Tensor>& inputs, auto member) {
    return timing::Contender{"tessera/" + std::string(name) + " " + std::to_string(members),
                             [&inputs, member] {
                               for (const Tensor& input : inputs) static_cast<void>(member(input));
                             }};
  };
  const auto reduce = [&](const Tensor& x) { return AllReduce(x, {.group_size = members}); };
  Race(*context,
       {{"floor/copy " + std::to_string(members), copy},
        all("all-reduce", large, reduce),
        all("reduce-scatter", large, [&](const Tensor& x) { return group.ReduceScatter(x); }),
        all("all-gather", large, [&](const Tensor& x) { return group.AllGather(x); }),
        all("all-to-all", large, [&](const Tensor& x) { return group.AllToAll(x); }),
        all("broadcast", large, [&](const Tensor& x) { return group.Broadcast(x, 0); })},
       10);
  if (members != 2) return;
  Race(*context,
       {all("small all-reduce", small, reduce),
        {"floor/small all-reduce 2", floors::AllReduceOfTwo(KiB(1))}},
       2000);
}

}  // namespace

void Collectives() {
  const floors::Call copy = floors::Copy(MiB(256));
  Among(2, copy);
  Among(8, copy);
}

}  // namespace tessera::benchmarks
