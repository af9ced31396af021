// Starts, runs one CPU op, and ends. compare.py times the whole process.
#include "tessera/tessera.h"

int main() {
  tessera::Context context;
  if (!context.SetVisibleDevices({}, "GPU").ok()) return 1;
  const tessera::Tensor x = tessera::Constant(context, std::vector<float>(16, 1));
  return (x + x).Wait().ok() ? 0 : 1;
}
