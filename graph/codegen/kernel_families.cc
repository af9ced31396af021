#include "tessera/graph/codegen/kernel_families.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tessera/graph/codegen/index.h"

namespace tessera::internal {
namespace {

constexpr int kGraphsWithLiterals = 2;
// A kernel's arguments are limited to 4 KiB in total.
constexpr size_t kMaxSizeArguments = 200;

// A kernel's source, split at each `Size(n)`. There is one more piece than there are sizes.
struct Skeleton {
  explicit Skeleton(std::string_view source) : pieces(absl::StrSplit(source, "Size(")) {
    for (std::string_view& piece : absl::MakeSpan(pieces).subspan(1)) {
      std::from_chars(piece.begin(), piece.end(), sizes.emplace_back());
      piece.remove_prefix(piece.find(')') + 1);
    }
  }

  std::vector<std::string_view> pieces;
  std::vector<int64_t> sizes;
};

void TakeSizesAsArguments(const Skeleton& skeleton, const std::vector<bool>& varies,
                          GeneratedKernel& kernel) {
  std::string source(skeleton.pieces[0]);
  for (size_t i = 0; i < skeleton.sizes.size(); ++i) {
    if (varies[i]) {
      absl::StrAppend(&source, "arguments.Scalar<int>(kFaultSlot + ", kernel.sizes.size() + 1, ")");
      kernel.sizes.push_back(skeleton.sizes[i]);
    } else {
      source += SizeText(skeleton.sizes[i]);
    }
    source += skeleton.pieces[i + 1];
  }
  kernel.source = std::move(source);
}

}  // namespace

void KernelFamilies::Generalize(absl::Span<GeneratedKernel> kernels) {
  const std::lock_guard lock(mutex_);
  const int64_t graph = graphs_++;
  std::vector<std::tuple<GeneratedKernel*, Skeleton, const Family*>> general;
  for (GeneratedKernel& kernel : kernels) {
    Skeleton skeleton(kernel.source);
    Family& family = families_[absl::StrJoin(skeleton.pieces, "?")];
    if (family.with_literals.contains(skeleton.sizes)) continue;
    family.varies.resize(skeleton.sizes.size());
    for (size_t i = 0; i < skeleton.sizes.size() && !family.with_literals.empty(); ++i) {
      if (skeleton.sizes[i] != (*family.with_literals.begin())[i]) family.varies[i] = true;
    }
    if (family.last_graph != graph && family.graphs_with_literals == kGraphsWithLiterals) {
      general.emplace_back(&kernel, std::move(skeleton), &family);
      continue;
    }
    if (std::exchange(family.last_graph, graph) != graph) ++family.graphs_with_literals;
    family.with_literals.insert(std::move(skeleton.sizes));
  }
  for (const auto& [kernel, skeleton, family] : general) {
    if (std::cmp_less_equal(std::ranges::count(family->varies, true), kMaxSizeArguments)) {
      TakeSizesAsArguments(skeleton, family->varies, *kernel);
    }
  }
}

}  // namespace tessera::internal
