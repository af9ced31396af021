// For the tests which check that memory stays flat.
#pragma once

#include <malloc.h>

#include <cstddef>

namespace tessera {

// What malloc has handed out. Under a sanitizer, which has its own malloc, this means nothing.
inline size_t HeapBytes() {
  const struct mallinfo2 info = mallinfo2();
  return info.uordblks + info.hblkhd;
}

}  // namespace tessera
