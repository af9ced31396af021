// Printing, each pass, and memory plans.
#include "tessera/autodiff/tracer.h"
#include "tessera/graph/executable/memory_plan.h"
#include "tessera/graph/passes/passes.h"
#include "tessera/tests/support/device_test.h"

namespace tessera::internal {
namespace {

using Kind = Storage::Kind;
using testing::ElementsAre;
using Tensors = std::vector<Tensor>;

constexpr int64_t kCount = 1024;
constexpr size_t kBytes = kCount * sizeof(float);

class Graphs : public testing::Test {
 protected:
  // The graph of `body`, with no pass applied.
  Graph TraceOf(const std::function<Tensors(const Tensor&)>& body) {
    Tracer tracer;
    const Tensors results = body(tracer.AddArgument(ones_));
    Tensor failed;
    return std::move(tracer.Finish(results, failed)->graph);
  }
  MemoryPlan Plan(const Graph& graph, PlanOptions options = {}) {
    return PlanMemory(graph, *DeviceOf(ones_), options);
  }
  static std::vector<std::string_view> OpsOf(const Graph& graph) {
    std::vector<std::string_view> names;
    names.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) names.push_back(node.op->name);
    return names;
  }
  // Whether the new value of the first state is computed straight into that state.
  bool UpdatesInPlace(const std::function<void(const Tensor&)>& body, bool fails_late = false) {
    const Graph graph = TraceOf([&](const Tensor& x) {
      body(x);
      return Tensors();
    });
    const MemoryPlan plan = Plan(graph, {.keeps_states_in_place = true, .fails_late = fails_late});
    return plan.storage[graph.states[0].after].kind == Kind::kState;
  }

  Context context_;
  const DeviceScope scope_{context_, "CPU:0"};
  const Tensor ones_ = Fill({kCount}, 1);
  const Tensor index_ = Constant(0);
  const Variable a_{ones_};
  const Variable b_{ones_};
};

TEST_F(Graphs, Print) {
  const Graph graph = TraceOf([&](const Tensor& x) {
    EXPECT_OK(a_.AssignAdd(x));
    return Tensors{Sum(x * ones_, {0}, true)};
  });
  EXPECT_EQ(graph.ToString(), R"(%0: float32[1024] = input 0
%1: float32[1024] = state 0
%3: float32[1024] = constant
%2: float32[1024] = AddV2(%1, %0) on /device:CPU:0
%4: float32[1024] = Mul(%0, %3) on /device:CPU:0
%5: float32[1] = Sum(%4, axes=[0], keep_dims=true) on /device:CPU:0
state 0 = %2
return %5
)");
}

TEST_F(Graphs, RemoveDeadNodesDropsWhatNothingNeeds) {
  const Graph graph = RemoveDeadNodes(TraceOf([&](const Tensor& x) {
    const Tensor unused = Exp(x * ones_);
    EXPECT_OK(a_.Assign(Tanh(x)));
    return Tensors{Neg(x)};
  }));
  EXPECT_THAT(OpsOf(graph), ElementsAre("Tanh", "Identity", "Neg"));
  EXPECT_THAT(graph.DeviceConstants(), testing::IsEmpty());
}

TEST_F(Graphs, RemoveDeadNodesKeepsWhatMayFailOrHasPeers) {
  const Graph graph = RemoveDeadNodes(TraceOf([&](const Tensor& x) {
    const Tensors unused = {Gather(Exp(x), index_), AllReduce(x, {.group_size = 1}), FloorDiv(x, x),
                            FloorDiv(index_, index_)};
    return Tensors();
  }));
  EXPECT_THAT(OpsOf(graph), ElementsAre("Exp", "GatherV2", "AllReduce", "FloorDiv"));
}

TEST_F(Graphs, CopyOverwrittenStatesCopiesTheOldValuesThatLeave) {
  const Graph graph = CopyOverwrittenStates(TraceOf([&](const Tensor& x) {
    const Tensor old = a_.Read();
    EXPECT_OK(a_.Assign(Neg(x)));
    EXPECT_OK(b_.Assign(old));
    return Tensors{old};
  }));
  EXPECT_THAT(OpsOf(graph),
              ElementsAre("ReadVariable", "Snapshot", "Neg", "Identity", "Identity", "Snapshot"));
  EXPECT_EQ(graph.outputs[0], graph.nodes[1].outputs[0]);
  EXPECT_EQ(graph.states[1].after, graph.nodes[5].outputs[0]);
}

TEST_F(Graphs, CopyOverwrittenStatesLeavesAStateThatIsOnlyRead) {
  const Graph graph = TraceOf([&](const Tensor&) { return Tensors{a_.Read()}; });
  EXPECT_EQ(CopyOverwrittenStates(graph).ToString(), graph.ToString());
}

TEST_F(Graphs, AChainNeedsOneBuffer) {
  const Graph graph = TraceOf([](const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < 10; ++i) y = Reshape(Tanh(y), {-1});
    return Tensors{y};
  });
  EXPECT_EQ(Plan(graph).arena_bytes, kBytes);
  EXPECT_EQ(Plan(graph).storage[graph.outputs[0]].kind, Kind::kResult);
  EXPECT_EQ(Plan(graph, {.keeps_states_in_place = true}).arena_bytes, kBytes);
}

TEST_F(Graphs, AValueKeepsItsMemoryUntilTheLastUseOfAnyView) {
  const Graph graph = TraceOf([](const Tensor& x) {
    const Tensor y = Exp(x);
    const Tensor view = Reshape(y, {1, -1});
    const Tensor z = Tanh(y);
    return Tensors{z + view};
  });
  const MemoryPlan plan = Plan(graph);
  EXPECT_EQ(plan.arena_bytes, 2 * kBytes);
  EXPECT_NE(plan.storage[graph.nodes[0].outputs[0]], plan.storage[graph.nodes[2].outputs[0]]);
}

TEST_F(Graphs, AStateIsOverwrittenOnlyWhereNothingCanGoWrongAfterwards) {
  const auto add = [&](const Tensor& x) { EXPECT_OK(a_.AssignAdd(x)); };
  EXPECT_TRUE(UpdatesInPlace(add));
  EXPECT_FALSE(UpdatesInPlace(add, /*fails_late=*/true));
  EXPECT_FALSE(UpdatesInPlace([&](const Tensor& x) {
    add(x);
    const Tensor may_fail = Gather(x, index_);
  }));
  EXPECT_FALSE(UpdatesInPlace([&](const Tensor& x) {
    const Tensor old = a_.Read();
    add(x);
    EXPECT_OK(b_.AssignAdd(old));
  }));
}

}  // namespace
}  // namespace tessera::internal
