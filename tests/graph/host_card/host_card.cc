#include "tessera/tests/graph/host_card/host_card.h"

#include <dlfcn.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>

#include "absl/strings/substitute.h"
#include "tessera/graph/codegen/kernel_source.h"
#include "tessera/tests/support/matchers.h"
#include "tessera/tests/support/process.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

using Entry = void (*)(const void* slots, const void* maps, int blocks, int threads,
                       int shared_bytes);

std::map<const Params*, Entry>& Entries() {
  static auto& entries = *new std::map<const Params*, Entry>;
  return entries;
}

// As instructions.cuh declares it.
struct HostTensorMap {
  int lines = 0;
  std::function<uint16_t(const int* corner, int line, int channel)> element{};
};

HostTensorMap MapOfLines(const TensorView& array, int64_t taps, int64_t channels, int box_lines) {
  return {
      box_lines, [=](const int* corner, int line, int channel) {
        const int64_t at = ((corner[2] + line) * taps + corner[1]) * channels + corner[0] + channel;
        return corner[0] + channel < channels && at < array.size() ? array.as<uint16_t>()[at] : 0;
      }};
}

HostTensorMap MapOfWindows(const TensorView& images, const Window& w, int box_pixels) {
  return {box_pixels, [=](const int* corner, int line, int channel) {
            const auto& [z, y, x] = w.axes;
            const int64_t first = (corner[3] * y.output + y.ReaderOf(corner[2], 0)) * x.output +
                                  x.ReaderOf(corner[1], 0);
            Pixel at = w.output().PixelAt((first + line) * w.out_channels);
            at = {at.batch, corner[0] + channel, 0, y.At(at.y, 0) + corner[5],
                  x.At(at.x, 0) + corner[4]};
            const bool is_within = at.batch < w.batch && at.channel < w.in_channels && at.y >= 0 &&
                                   at.y < y.input && at.x >= 0 && at.x < x.input;
            return is_within ? images.as<uint16_t>()[w.input().IndexOf(at)] : 0;
          }};
}

absl::Status RunOnHost(const KernelContext& c) {
  const GeneratedKernel& kernel = *c.params->As<GeneratedKernel>();
  HostTensorMap maps[2];
  if (kernel.tile) {
    const auto& [form, rows, columns] = *kernel.tile;
    maps[0] = form.window ? MapOfWindows(c.input(0), *form.window, rows)
                          : MapOfLines(c.input(0), 1, form.depth, rows);
    maps[1] = MapOfLines(c.input(1), form.depth / form.channels(), form.channels(), columns);
  }
  Entries().at(c.params)(SlotsFor(kernel, c).data(), maps, static_cast<int>(kernel.blocks),
                         kernel.threads, kernel.shared_bytes);
  return absl::OkStatus();
}

absl::Status UpdateOnHost(const KernelContext& c) {
  for (size_t i = 0; i < c.outputs.size(); ++i)
    std::memmove(c.output(i).data, c.input(i).data, c.input(i).bytes());
  return RunOnHost(c);
}

fs::path WriteHeaders() {
  fs::path root = fs::path(testing::TempDir()) / "host_card";
  for (const DeviceHeader& header : DeviceHeaders()) {
    const fs::path path = root / header.name;
    const fs::path substitute = "tests/graph/host_card" / path.filename();
    if (!std::string_view(header.name).starts_with("tessera/")) continue;
    fs::create_directories(path.parent_path());
    std::ofstream file(path);
    fs::exists(substitute) ? file << std::ifstream(substitute).rdbuf() : file << header.text;
  }
  return root;
}

// The header is precompiled once, since parsing it takes longer than most kernels do.
void Compile(const fs::path& source, const fs::path& output, const std::string& kind) {
  static const fs::path root = WriteHeaders();
  const Outcome outcome =
      Process({"/usr/bin/g++", "-std=c++20", "-Og", "-fPIC", "-w", "-fvisibility=hidden",
               "-fno-gnu-unique", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error",
               "-I", root, kind, source, "-o", output})
          .Wait();
  EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
}

void* LibraryOf(const std::string& text) {
  static int count = 0;
  const std::string header =
      WriteFile("host_card.h", "#include \"tessera/graph/codegen/device/all.cuh\"\n");
  if (count == 0) Compile(header, header + ".gch", "-xc++-header");
  const std::string source =
      WriteFile(absl::StrCat("kernels", count++, ".cc"), "#include \"host_card.h\"\n" + text);
  Compile(source, source + ".so", "-shared");
  return dlopen((source + ".so").c_str(), RTLD_NOW);
}

}  // namespace

Graph RunningOnHost(Graph graph) {
  std::string text;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GeneratedKernel* kernel = GeneratedKernelOf(graph.nodes[i]);
    if (kernel == nullptr) continue;
    absl::SubstituteAndAppend(&text, R"(namespace kernel$0 {
#define $1 Kernel$0
$2
#undef $1
extern "C" __global__ void Run$0(const void* slots, const void* maps, int blocks, int threads, int bytes) {
  host_card::RunGrid(Kernel$0, slots, maps, blocks, threads, bytes);
}
}
)",
                              i, FunctionNameOf(*kernel), DefinitionOf(*kernel));
  }
  void* const library = LibraryOf(text);
  if (library == nullptr) std::abort();
  static auto& ops = *new std::deque<OpDef>;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& node = graph.nodes[i];
    if (GeneratedKernelOf(node) == nullptr) continue;
    Entries()[node.params.get()] =
        reinterpret_cast<Entry>(dlsym(library, absl::StrCat("Run", i).c_str()));
    OpDef& op = ops.emplace_back(*node.op);
    op.cpu.run = TraitsOf(op).updates_inputs ? UpdateOnHost : RunOnHost;
    node.op = &op;
  }
  return graph;
}

}  // namespace tessera::internal
