#include "tessera/collective/request.h"

#include <cstring>

#include "tessera/ops/kernels/entry_points.h"

namespace tessera::internal {
namespace {

constexpr size_t kWords = (sizeof(Terms) + sizeof(int64_t) - 1) / sizeof(int64_t);

}  // namespace

std::string_view NameOf(Collective collective) {
  constexpr std::string_view kNames[] = {"AllReduce", "ReduceScatter", "AllGather",
                                         "AllToAll",  "Broadcast",     "Barrier"};
  return kNames[static_cast<int>(collective)];
}

Attrs Request::ToAttrs() const {
  Ints words(kWords);
  std::memcpy(words.data(), static_cast<const Terms*>(this), sizeof(Terms));
  Attrs attrs;
  attrs.Set("terms", std::move(words));
  if (!devices.empty()) attrs.Set("devices", devices);
  return attrs;
}

Attrs MergeAttrs(MergeOp merge) {
  constexpr Reduction kMerges[] = {Reduction::kSum, Reduction::kProd, Reduction::kMax,
                                   Reduction::kMin};
  Attrs attrs;
  if (merge != MergeOp::kAdd)
    attrs.Set("merge", static_cast<int64_t>(kMerges[static_cast<int>(merge)]));
  return attrs;
}

Terms TermsOf(const Attrs& attrs) {
  Terms terms;
  std::memcpy(static_cast<void*>(&terms), attrs.Find<Ints>("terms")->data(), sizeof(terms));
  return terms;
}

}  // namespace tessera::internal
