#include "tessera/collective/request.h"

namespace tessera::internal {

std::string_view NameOf(Collective collective) {
  constexpr std::string_view kNames[] = {"AllReduce", "ReduceScatter", "AllGather",
                                         "AllToAll",  "Broadcast",     "Barrier"};
  return kNames[static_cast<int>(collective)];
}

Attrs Request::ToAttrs() const {
  Ints numbers = {static_cast<int>(collective),
                  group_size,
                  group_key,
                  instance_key,
                  timeout.count(),
                  static_cast<int>(merge),
                  static_cast<int>(final),
                  is_source,
                  root,
                  has_bad_hint};
  numbers.insert(numbers.end(), devices.begin(), devices.end());
  Attrs attrs;
  attrs.Set("request", std::move(numbers));
  return attrs;
}

Request Request::FromAttrs(const Attrs& attrs) {
  const Ints& numbers = *attrs.Find<Ints>("request");
  return {.collective = static_cast<Collective>(numbers[0]),
          .group_size = static_cast<int>(numbers[1]),
          .group_key = numbers[2],
          .instance_key = numbers[3],
          .timeout = std::chrono::milliseconds(numbers[4]),
          .merge = static_cast<MergeOp>(numbers[5]),
          .final = static_cast<FinalOp>(numbers[6]),
          .is_source = numbers[7] != 0,
          .root = static_cast<int>(numbers[8]),
          .devices = Ints(numbers.begin() + 10, numbers.end()),
          .has_bad_hint = numbers[9] != 0};
}

}  // namespace tessera::internal
