#include <map>

#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

Tensor Issue(const Json& member) {
  const std::string op = member.at("op");
  const CollectiveOptions keys = {
      .group_size = member.at("group_size"),
      .group_key = member.at("group_key"),
      .instance_key = member.at("instance_key"),
      .timeout = std::chrono::milliseconds(std::lround(member.value("timeout_s", 10.0) * 1000))};
  if (op == "broadcast_recv") {
    const Shape shape(member.at("shape").get<std::vector<int64_t>>());
    return Broadcast(Fill(shape, 0, ToDType(member.at("dtype"))), false, keys);
  }
  const Tensor input = ToTensor(member.at("input"));
  if (op == "broadcast_send") return Broadcast(input, true, keys);
  if (op == "all_gather") return AllGather(input, keys);
  if (op == "all_to_all") return AllToAll(input, keys);
  if (op != "all_reduce") throw Mismatch("cannot run the collective " + op);
  const std::map<std::string, MergeOp> merges = {{"Add", MergeOp::kAdd},
                                                 {"Mul", MergeOp::kMul},
                                                 {"Max", MergeOp::kMax},
                                                 {"Min", MergeOp::kMin}};
  const std::map<std::string, FinalOp> finals = {{"Id", FinalOp::kId}, {"Div", FinalOp::kDiv}};
  return AllReduce(input, {.group_size = keys.group_size,
                           .group_key = keys.group_key,
                           .instance_key = keys.instance_key,
                           .merge_op = merges.at(member.at("merge_op")),
                           .final_op = finals.at(member.at("final_op")),
                           .timeout = keys.timeout});
}

}  // namespace

void ReplayCollective(const Json& test, const Settings& settings) {
  const std::unique_ptr<Context> context = MakeContext(settings, test.at("cpus"));
  std::vector<Tensor> outputs;
  for (const Json& member : test.at("members")) {
    const DeviceScope on(*context, DeviceFor(settings, member.at("device")));
    outputs.push_back(Issue(member));
  }
  // The failure of the whole is the first to happen.
  absl::Status status;
  for (const Tensor& output : outputs) status.Update(output.status());
  for (size_t i = 0; status.ok() && i < outputs.size(); ++i) status = outputs[i].Wait();
  if (CompareStatus(status, test, "the collective")) return;
  for (size_t i = 0; i < outputs.size(); ++i) {
    CompareTensor(outputs[i], test.at("outputs").at(i), "member " + std::to_string(i));
  }
}

}  // namespace tessera::conformance
