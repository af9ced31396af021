#include "tessera/device/guest/stand_in.h"

#include <dlfcn.h>

#include <atomic>
#include <filesystem>
#include <utility>

#include "tessera/base/own_file.h"
#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

std::atomic<const StandInControls*> controls = nullptr;

}  // namespace

thread_local constinit const GuestSlice* thread_guest_slice = nullptr;

// The stand-in is installed in a folder of its own. It has the driver's SONAME, so in a system
// library folder ldconfig would link libcuda.so.1 to it.
absl::StatusOr<std::string> LocateStandIn() {
  const fs::path own = OwnFile();
  std::error_code unused;
  // These are for the package's library and its command, and for Bazel's command and an app.
  const fs::path folders[] = {own.parent_path() / "tessera",
                              own.parent_path().parent_path() / "lib/tessera",
                              own.parent_path().parent_path() / "embed/stand_in",
                              own.string() + ".runfiles/tessera/embed/stand_in"};
  for (const fs::path& folder : folders) {
    const fs::path file = folder / "libtessera_guest.so";
    if (fs::exists(file, unused)) return file.string();
  }
  return Error(absl::StatusCode::kUnavailable, "lib/tessera/libtessera_guest.so is not installed ",
               "with ", own.string(), ". Install the whole package, from a build with CUDA.");
}

absl::Status LoadStandIn() {
  if (controls != nullptr) return absl::OkStatus();
  // The stand-in has the driver's SONAME, so this finds whichever of the two was loaded first.
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver == nullptr) {
    TESSERA_ASSIGN_OR_RETURN(const std::string path, LocateStandIn());
    driver = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (driver == nullptr) return absl::UnavailableError(dlerror());
  }
  const auto* found = static_cast<const StandInControls*>(dlsym(driver, kStandInSymbol));
  if (found == nullptr) {
    return Refused("the CUDA driver was loaded before tessera could stand in for it, so other ",
                   "libraries cannot be confined. Call GuestScope::Enable or tessera_guest_enable ",
                   "before making a context or loading a CUDA library, or start the program with ",
                   "LD_PRELOAD=", LocateStandIn().value_or("libtessera_guest.so"), ".");
  }
  controls = found;
  return absl::OkStatus();
}

const GuestSlice* SetThreadGuestSlice(const GuestSlice* slice) {
  controls.load()->set_thread_slice(slice);
  return std::exchange(thread_guest_slice, slice);
}

bool AreGuestsBusy(const void* slice_id, CUstream_st* own_stream) {
  const StandInControls* loaded = controls;
  return loaded != nullptr && loaded->is_busy(slice_id, own_stream);
}

}  // namespace tessera::internal
