#include "tessera/graph/codegen/kernel_source.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tessera/graph/codegen/op_forms.h"

namespace tessera::internal {
namespace {

// See device/instructions.cuh.
std::string WgmmaFor(DType dtype, int columns) {
  std::vector<std::string> registers;
  std::vector<std::string> operands;
  for (int i = 0; i < columns / 2; ++i) {
    registers.push_back(absl::StrCat("%", i));
    operands.push_back(absl::StrCat("\"+f\"(sums[", i, "])"));
  }
  return absl::Substitute(
      R"(template <>
inline void generated::Wgmma<$0, $1>(float (&sums)[$2], uint64_t a, uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n$1k16.f32.$3.$3 {$4}, %$2, %$5, 1, 1, 1, 0, 0;"
               : $6
               : "l"(a), "l"(b));
}
)",
      TypeNameOf(dtype), columns, columns / 2, dtype == DType::kBFloat16 ? "bf16" : "f16",
      absl::StrJoin(registers, ", "), columns / 2 + 1, absl::StrJoin(operands, ", "));
}

}  // namespace

std::string DefinitionOf(const GeneratedKernel& kernel) {
  return absl::StrCat("constexpr int kSizeCount = ", kernel.sizes.size(), ";\n", kernel.source);
}

std::string ProgramOf(const GeneratedKernel& kernel) {
  return absl::StrCat(
      "#include \"tessera/graph/codegen/device/all.cuh\"\n",
      kernel.prefers_shared_memory ? "// It is loaded with a small L1 cache.\n" : "",
      kernel.tile ? WgmmaFor(kernel.tile->form.dtype, kernel.tile->columns) : "",
      DefinitionOf(kernel));
}

std::string_view FunctionNameOf(const GeneratedKernel& kernel) {
  const std::string_view rest =
      std::string_view(kernel.source).substr(kernel.source.find("Fused_"));
  return rest.substr(0, rest.find('('));
}

}  // namespace tessera::internal
