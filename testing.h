// For an app's tests: emulated GPUs, seeded delays and injected faults. See docs/testing.md.
#pragma once

#include "tessera/embed/emulation.h"
#include "tessera/tessera.h"
