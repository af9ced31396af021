// The tests' side of watched_plugin.cc.
#pragma once

#include <dlfcn.h>

#include "tessera/tests/support/device_test.h"

namespace tessera {

inline constexpr char kWatchedPath[] = "tests/pjrt/watched_plugin.so";

template <typename Function>
Function* WatchedFunction(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(kWatchedPath, RTLD_NOW), name));
}
// Of "compiles", "executions", "uploads", "downloads", or the "executables" that are alive.
inline int64_t WatchedCount(const char* what) {
  return WatchedFunction<int64_t(const char*)>("WatchedCount")(what);
}
inline std::string WatchedProgram() { return WatchedFunction<const char*()>("WatchedProgram")(); }
inline std::string WatchedOptions() { return WatchedFunction<const char*()>("WatchedOptions")(); }

// Eight devices of the type TPU.
inline Config EightTpus() {
  return {.plugins = {{"TPU", kWatchedPath, {{"cpu_device_count", "8"}}}}};
}

// A context with those and an emulated GPU. Ops run on TPU:3.
class OnPlugin : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(context_.Configure(EightTpus()));
    scope_.emplace(context_, "TPU:3");
  }
  double Stat(const std::string& key) { return context_.GetDeviceStats("TPU:3").value().at(key); }

  Context context_{Emulated()};
  std::optional<DeviceScope> scope_;
};

}  // namespace tessera
