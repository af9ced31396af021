// Generated kernels without a card: they run on this CPU, and NVRTC must take them.
#include <filesystem>
#include <set>

#include "tessera/graph/codegen/cuda/compiler.h"
#include "tessera/graph/codegen/kernel_families.h"
#include "tessera/graph/codegen/kernel_source.h"
#include "tessera/graph/executable/executables.h"
#include "tessera/graph/executable/fusion.h"
#include "tessera/tests/graph/fusion_cases.h"
#include "tessera/tests/graph/host_card/host_card.h"
#include "tessera/tests/support/device_test.h"

namespace tessera::internal {
namespace {

class Codegen : public testing::Test {
 protected:
  Codegen() { setenv("TESSERA_KERNEL_CACHE", (testing::TempDir() + "/kernels").c_str(), 1); }

  static Graph Fused(const CaseBody& body, const Tensor& x, CardTarget target) {
    DerivedConstants derived(*DeviceOf(x), GiB(1));
    return FuseForCard(TraceOf(body, x), derived, target);
  }

  static Tensor RunHere(Graph graph, const Tensor& x) {
    const auto kept = KeepInCache(RunningOnHost(std::move(graph)));
    std::vector<Tensor> outputs;
    EXPECT_TRUE(NewDirectExecutable(kept, *DeviceOf(x))->Run({x}, {}, outputs).value_or(false));
    return outputs.at(0);
  }

  static std::vector<std::string> ProgramsOf(const Graph& graph) {
    std::vector<std::string> programs;
    for (const Node& node : graph.nodes) {
      if (const GeneratedKernel* kernel = GeneratedKernelOf(node))
        programs.push_back(ProgramOf(*kernel));
    }
    return programs;
  }

  // The second kernel of a split product reads partial sums, which no other value has the shape of.
  static size_t KernelCount(const Graph& graph) {
    return std::ranges::count_if(graph.nodes, [&](const Node& node) {
      const GeneratedKernel* kernel = GeneratedKernelOf(node);
      const bool is_split = kernel != nullptr && kernel->tile.has_value() &&
                            graph.values[node.outputs[0]].dtype == DType::kFloat32;
      return !node.is_view() && !is_split;
    });
  }

  Context context_{Emulated(0)};
  const DeviceScope scope_{context_, "CPU:0"};
};

TEST_F(Codegen, LayersTakeFewKernelsAndKeepTheirPrecision) {
  for (const FusionCase& each : LayerCases()) {
    ExpectNoWorseThanEager(each, [&](const CaseBody& body, const Tensor& x) {
      const Graph graph = Fused(body, x, {90, 4});
      // cuBLAS's epilogue is not there for a graph on a CPU.
      if (each.name != "LibraryProduct") {
        EXPECT_LE(KernelCount(graph), each.most_kernels) << graph.ToString();
      }
      EXPECT_OK(CompileAll(ProgramsOf(graph), 90));
      return RunHere(graph, x);
    });
  }
}

TEST_F(Codegen, RandomProgramsKeepTheirPrecision) {
  const char* more = std::getenv("TESSERA_TEST_SEEDS");
  for (int seed = 0; seed < (more != nullptr ? std::stoi(more) : 15); ++seed) {
    ExpectNoWorseThanEager(RandomCase(seed), [&](const CaseBody& body, const Tensor& x) {
      return RunHere(Fused(body, x, {90, seed % 2 == 0 ? 1 : 132}), x);
    });
  }
}

TEST_F(Codegen, OtherCardsGetKernelsWithoutHoppersInstructions) {
  ExpectNoWorseThanEager(LayerCases()[0], [&](const CaseBody& body, const Tensor& x) {
    const Graph graph = Fused(body, x, {80, 108});
    for (const int architecture : {80, 120}) EXPECT_OK(CompileAll(ProgramsOf(graph), architecture));
    return RunHere(graph, x);
  });
}

TEST_F(Codegen, KernelsFitIntoTheSharedMemoryOfSmallerCards) {
  CaseWeights w(DType::kFloat32);
  for (const int64_t depth : {784, 790, 1024}) {
    const CaseBody head = [&](const Tensor& x) { return Relu(MatMul(x, w(1, {depth, 10}))); };
    for (const Node& node : Fused(head, w(2, {32, depth}), {86, 80}).nodes) {
      const GeneratedKernel* kernel = GeneratedKernelOf(node);
      EXPECT_LE(kernel != nullptr ? kernel->shared_bytes : 0, KiB(99)) << depth;
    }
  }
}

TEST_F(Codegen, AGrowingSequenceSoonNeedsNoNewKernels) {
  CaseWeights w(DType::kFloat32);
  const Tensor token = w(1, {1, 2, 1, 16});
  const CaseBody step = [&](const Tensor& past) {
    const Tensor keys = Concat({past, token}, 2);
    return Attention(token, keys, keys * 2);
  };
  KernelFamilies families;
  std::set<std::string> programs;
  size_t early_count = 0;
  for (int64_t length = 10; length <= 100; ++length) {
    const Tensor past = w(2, {1, 2, length, 16});
    Graph graph = Fused(step, past, {90, 132});
    std::vector<GeneratedKernel> kernels;
    kernels.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) kernels.push_back(*GeneratedKernelOf(node));
    families.Generalize(absl::MakeSpan(kernels));
    for (size_t i = 0; i < kernels.size(); ++i) SetGeneratedKernel(graph.nodes[i], kernels[i]);
    std::ranges::copy(ProgramsOf(graph), std::inserter(programs, programs.end()));
    if (length == 20) early_count = programs.size();
    if (length < 100) continue;
    EXPECT_OK(CompileAll(ProgramsOf(graph), 90));
    EXPECT_EQ(Values(RunHere(graph, past)), Values(RunHere(Fused(step, past, {90, 132}), past)));
  }
  EXPECT_EQ(programs.size(), early_count);
}

TEST_F(Codegen, AKernelThatDoesNotCompileNamesTheRemedy) {
  EXPECT_FAILS(CompileAll({"no C++"}, 90), kInternal, "TESSERA_PASSES=off");
}

}  // namespace
}  // namespace tessera::internal
