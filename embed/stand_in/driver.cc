#include "tessera/embed/stand_in/driver.h"

#include <dlfcn.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

#include "tessera/device/guest/guest_slice.h"
#include "tessera/embed/stand_in/per_process.h"

namespace tessera::stand_in {
namespace {

CUresult LacksFunction() { return CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER; }

// A program that merely probes for a GPU understands this error as "there is none".
CUresult LacksDriver() { return CUDA_ERROR_NO_DEVICE; }

// In this process, libcuda.so.1 resolves to the stand-in. So the real driver's path is found by
// running the dynamic loader in a subprocess, as ldd does. dlmopen would be cheaper, but would run
// the driver's constructors against a second C library, whose thread keys overwrite the program's.
std::string LocateDriver() {
  FILE* listing =
      popen("LD_PRELOAD=libcuda.so.1 /lib64/ld-linux-x86-64.so.2 --list /bin/sh 2>/dev/null", "re");
  if (listing == nullptr) return "";
  char path[4096] = "";
  for (char line[sizeof(path)]; std::fgets(line, sizeof(line), listing) != nullptr;) {
    std::sscanf(line, " libcuda.so.1 => %[^\n]", path);
  }
  pclose(listing);
  const std::string_view with_address = path;
  return std::string(with_address.substr(0, with_address.rfind(" (")));
}

void* OpenDriver() {
  const std::string path = LocateDriver();
  if (path.empty()) {
    Refuse(LacksDriver(),
           "cannot find the CUDA driver, libcuda.so.1. Install it, or add its folder to "
           "LD_LIBRARY_PATH. Looking for it needs /bin/sh.");
    return nullptr;
  }
  void* driver = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr || dlsym(driver, internal::kStandInSymbol) == nullptr) return driver;
  Refuse(LacksDriver(), path + " is tessera's stand-in, and hides the CUDA driver. Remove it.");
  return nullptr;
}

}  // namespace

std::atomic<void*> real_functions[kEntryPointCount];

void LoadDriver() {
  static constinit std::atomic<bool> is_loaded = false;
  if (is_loaded) return;
  void* driver = OpenDriver();
  void* fallback = reinterpret_cast<void*>(driver == nullptr ? LacksDriver : LacksFunction);
  for (size_t i = 0; i < kEntryPointCount; ++i) {
    void* function = driver == nullptr ? nullptr : dlsym(driver, kNames[i].data());
    real_functions[i] = function != nullptr ? function : fallback;
  }
  dlerror();  // The program must not find our failed look-ups there.
  is_loaded = true;
}

bool DriverHas(EntryPoint entry) {
  const auto function = Real<CUresult (*)()>(entry);
  return function != LacksFunction && function != LacksDriver;
}

CUresult Refuse(CUresult result, std::string_view why) {
  struct PrintedMessages {
    std::mutex mutex;
    std::set<std::string> lines;
  };
  PrintedMessages& printed = PerProcess<PrintedMessages>();
  const std::lock_guard lock(printed.mutex);
  const auto [line, is_new] = printed.lines.emplace(why);
  if (is_new) std::fprintf(stderr, "tessera: %s\n", line->c_str());
  return result;
}

bool IsCapturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  TESSERA_REAL(cuStreamIsCapturing)(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace tessera::stand_in
