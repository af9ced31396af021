// Hand-written CUDA that does the least work each benchmark allows. Errors end the program.
#pragma once

#include <cstddef>
#include <functional>

namespace tessera::floors {

using Call = std::function<void()>;

void DrainCard();
Call TinyAdd();
Call GraphOfTinyAdds(int count);
Call Copy(size_t bytes);
// One kernel between events that order two streams around it.
Call AllReduceOfTwo(size_t bytes);
// cublasGemmEx on random square matrices.
Call Product(int side, bool bfloat16);

}  // namespace tessera::floors
