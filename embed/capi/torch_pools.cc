// PyTorch loads an allocator by the names of two functions, and passes them no state. So there is a
// fixed set of function pairs, and each allocator is assigned its own pair.
#include "tessera/embed/capi/handles.h"

// clang-format off
#define TESSERA_EACH_PAIR(F) \
  F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15) F(16) \
  F(17) F(18) F(19) F(20) F(21) F(22) F(23) F(24) F(25) F(26) F(27) F(28) F(29) F(30) F(31)
// clang-format on

namespace tessera::capi {
namespace {

#define TESSERA_NAMES(n) {"tessera_torch_allocate_" #n, "tessera_torch_free_" #n},
constexpr std::pair<const char*, const char*> kNames[] = {TESSERA_EACH_PAIR(TESSERA_NAMES)};

// Never freed, because PyTorch frees memory until the process ends.
std::atomic<tessera_allocator*> served[std::size(kNames)];

absl::StatusOr<size_t> AssignFunctionPair(const Allocator& allocator) {
  for (size_t i = 0; i < std::size(served); ++i) {
    auto own = std::make_unique<tessera_allocator>(allocator);
    tessera_allocator* there = nullptr;
    if (served[i].compare_exchange_strong(there, own.get())) there = own.release();
    if (there->value == allocator) return i;
  }
  return internal::Exhausted("all ", std::size(served),
                             " pairs are taken. Make one allocator for each slice, and keep it.");
}

void* Allocate(size_t pair, size_t bytes, void* cuda_stream) {
  void* memory = nullptr;
  tessera_status_free(tessera_allocate(served[pair], bytes, cuda_stream, &memory));
  return memory;
}

}  // namespace

// A definition inside a namespace does not inherit the visibility that the header gives it.
#pragma GCC visibility push(default)
extern "C" {

#define TESSERA_PAIR(n)                                                       \
  void* tessera_torch_allocate_##n(size_t bytes, int, void* cuda_stream) {    \
    return Allocate(n, bytes, cuda_stream);                                   \
  }                                                                           \
  void tessera_torch_free_##n(void* memory, size_t, int, void* cuda_stream) { \
    tessera_status_free(tessera_deallocate(served[n], memory, cuda_stream));  \
  }
// PyTorch finds these by name, so they are exported although no header declares them.
TESSERA_EACH_PAIR(TESSERA_PAIR)

tessera_status* tessera_allocator_for_torch(tessera_allocator* allocator, const char** allocate,
                                            const char** deallocate) {
  return Serve(__func__, [&] {
    TESSERA_REQUIRE(allocator, allocate, deallocate);
    TESSERA_ASSIGN_OR_RETURN(const size_t pair, AssignFunctionPair(allocator->value));
    std::tie(*allocate, *deallocate) = kNames[pair];
    return absl::OkStatus();
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace tessera::capi
