// Picks among the copies of a function that Highway has compiled. Highway's own dispatch lives in
// its shared library, which spends 5 ms calibrating a timer as it loads.
#pragma once

#define TESSERA_BEST(name)                                              \
  ::tessera::internal::cpu::Best<decltype(&HWY_STATIC_DISPATCH(name))>( \
      HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), &HWY_STATIC_DISPATCH(name))

namespace tessera::internal::cpu {

// Returns the best version that this processor supports. A version that was not compiled is null.
template <typename Function>
Function Best(Function avx512, Function avx2, Function baseline) {
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (has_avx2 && has_avx512 && avx512 != nullptr) return avx512;
  return has_avx2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace tessera::internal::cpu
