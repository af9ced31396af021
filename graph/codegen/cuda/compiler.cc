#include "tessera/graph/codegen/cuda/compiler.h"

#include <cuda.h>
#include <nvrtc.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_join.h"
#include "tessera/base/exit_guard.h"
#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"
#include "tessera/graph/codegen/disk_cache.h"
#include "tessera/graph/codegen/kernel_source.h"

namespace tessera::internal {
namespace {

struct NvrtcApi {
  SharedLibrary library{absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000)};
  TESSERA_FUNCTION(nvrtcCompileProgram);
  TESSERA_FUNCTION(nvrtcCreateProgram);
  TESSERA_FUNCTION(nvrtcDestroyProgram);
  TESSERA_FUNCTION(nvrtcGetCUBIN);
  TESSERA_FUNCTION(nvrtcGetCUBINSize);
  TESSERA_FUNCTION(nvrtcGetErrorString);
  TESSERA_FUNCTION(nvrtcGetNumSupportedArchs);
  TESSERA_FUNCTION(nvrtcGetProgramLog);
  TESSERA_FUNCTION(nvrtcGetProgramLogSize);
  TESSERA_FUNCTION(nvrtcGetSupportedArchs);
  TESSERA_FUNCTION(nvrtcVersion);
};

const NvrtcApi& Nvrtc() {
  static constinit MadeOnce<const NvrtcApi> api;
  return api.Get();
}

std::vector<std::string> OptionsFor(int architecture) {
  // With FMA contraction off, each op rounds as its eager kernel does. Hopper's wgmma needs the "a"
  // suffix.
  return {"--std=c++20", "--device-as-default-execution-space", "--fmad=false",
          absl::StrCat("--gpu-architecture=sm_", architecture, architecture == 90 ? "a" : "")};
}

// Everything but the program that determines the machine code. It prefixes each disk cache key.
std::string DescribeCompiler(int architecture) {
  int major = 0;
  int minor = 0;
  Nvrtc().nvrtcVersion(&major, &minor);
  absl::crc32c_t headers{0};
  for (const DeviceHeader& header : DeviceHeaders())
    headers = absl::ExtendCrc32c(headers, header.text);
  return absl::StrCat("NVRTC ", major, ".", minor, " ",
                      absl::StrJoin(OptionsFor(architecture), " "), " headers ",
                      static_cast<uint32_t>(headers), "\n");
}

absl::StatusOr<std::string> CompileOne(const std::string& text, int architecture) {
  const ExitGuard guard;
  if (!guard.admitted()) return ExitingError();
  std::vector<const char*> names;
  std::vector<const char*> headers;
  for (const DeviceHeader& header : DeviceHeaders()) {
    names.push_back(header.name);
    headers.push_back(header.text);
  }
  const std::vector<std::string> options = OptionsFor(architecture);
  std::vector<const char*> option_texts(options.size());
  std::ranges::transform(options, option_texts.begin(), &std::string::c_str);

  const NvrtcApi& api = Nvrtc();
  nvrtcProgram program = nullptr;
  const absl::Cleanup destroy = [&] { api.nvrtcDestroyProgram(&program); };
  nvrtcResult result =
      api.nvrtcCreateProgram(&program, text.c_str(), "fused.cu", static_cast<int>(names.size()),
                             headers.data(), names.data());
  if (result == NVRTC_SUCCESS) {
    result =
        api.nvrtcCompileProgram(program, static_cast<int>(options.size()), option_texts.data());
  }
  size_t bytes = 0;
  if (result != NVRTC_SUCCESS) {
    api.nvrtcGetProgramLogSize(program, &bytes);
    std::string log(bytes, '\0');
    api.nvrtcGetProgramLog(program, log.data());
    return Error(absl::StatusCode::kInternal, "NVRTC cannot compile a fused kernel (",
                 api.nvrtcGetErrorString(result), "). Set TESSERA_PASSES=off to run without such ",
                 "kernels. It says: ", log.c_str());
  }
  api.nvrtcGetCUBINSize(program, &bytes);
  std::string code(bytes, '\0');
  api.nvrtcGetCUBIN(program, code.data());
  return code;
}

size_t UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

absl::StatusOr<std::string> LocateNvrtc() { return Nvrtc().library.path(); }

bool CanCompileFor(int architecture) {
  if (!Nvrtc().library.status().ok()) return false;
  int count = 0;
  Nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> supported(count);
  Nvrtc().nvrtcGetSupportedArchs(supported.data());
  return std::ranges::count(supported, architecture) > 0;
}

absl::StatusOr<std::vector<std::string>> CompileAll(const std::vector<std::string>& programs,
                                                    int architecture) {
  constexpr size_t kMaxCompilerThreads = 16;
  const DiskCache cache = DiskCache::OfThisUser();
  const std::string compiler = DescribeCompiler(architecture);
  std::vector<std::string> codes(programs.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < programs.size(); ++i) {
    codes[i] = cache.Find(compiler + programs[i]).value_or("");
    if (codes[i].empty()) missing.push_back(i);
  }
  if (missing.empty()) return codes;

  std::atomic<size_t> next = 0;
  const auto work = [&]() -> absl::Status {
    for (size_t turn = next++; turn < missing.size(); turn = next++) {
      const size_t i = missing[turn];
      TESSERA_ASSIGN_OR_RETURN(codes[i], CompileOne(programs[i], architecture));
      cache.Store(compiler + programs[i], codes[i]);
    }
    return absl::OkStatus();
  };
  // With its default policy, std::async runs the work in get() if it cannot start a thread.
  std::vector<std::future<absl::Status>> helpers(
      std::min({missing.size(), UsableCores(), kMaxCompilerThreads}) - 1);
  for (std::future<absl::Status>& helper : helpers) helper = std::async(work);
  absl::Status status = work();
  for (std::future<absl::Status>& helper : helpers) status.Update(helper.get());
  GuardAgainstNewExitHandlers();
  cache.Trim();
  TESSERA_RETURN_IF_ERROR(status);
  return codes;
}

}  // namespace tessera::internal
