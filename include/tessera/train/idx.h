// Lets LoadIdx be included from tessera/train/ too.
#pragma once

#include "tessera/io/idx.h"
