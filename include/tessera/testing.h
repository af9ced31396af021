// For an app's tests: emulated GPUs, seeded delays and injected faults. See docs/testing.md.
#pragma once

#include "tessera/embed/faults.h"
#include "tessera/tessera.h"

#pragma GCC visibility push(default)
namespace tessera {

// Returns an independent context with emulated GPUs, which no environment variable affects.
inline Context MakeTestContext(EmulatedGpus gpus) {
  return Context({.platforms = {MakeEmulatedPlatform(std::move(gpus))}});
}

}  // namespace tessera
#pragma GCC visibility pop
