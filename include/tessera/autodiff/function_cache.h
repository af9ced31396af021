// Kept so that code which includes this path still compiles. Apps should use function.h.
#pragma once

#include "tessera/internal/function_cache.h"
