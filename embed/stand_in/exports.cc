// The library's symbols: one for each of the driver's functions, and the controls for tessera.
//
// C++ cannot define a function from its type alone, so each symbol is a two-instruction stub that
// jumps to a common dispatcher. The dispatcher jumps to the function's target with the arguments
// unchanged. The target is resolved on the first call, so a process that never uses CUDA never
// loads the driver.
#include "tessera/embed/stand_in/busy.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/slices.h"

namespace tessera::stand_in {

extern "C" {

[[gnu::used]] std::atomic<void*> tessera_targets[kEntryPointCount];

[[gnu::used]] void* tessera_find_target(EntryPoint entry) {
  void* target = TargetOf(entry);
  tessera_targets[static_cast<size_t>(entry)] = target;
  return target;
}

[[gnu::visibility("default")]] extern const internal::StandInControls tessera_stand_in_1 = {
    SetScopeSlice, IsSliceBusy};

}  // extern "C"

// The calling convention leaves r10 and r11 free. No function of the driver has more than two
// floating-point arguments.
asm(R"(
  .pushsection .text
tessera_dispatch:
  leaq tessera_targets(%rip), %r10
  movq (%r10, %r11, 8), %r10
  testq %r10, %r10
  jz 1f
  jmp *%r10
1:
  pushq %rdi
  pushq %rsi
  pushq %rdx
  pushq %rcx
  pushq %r8
  pushq %r9
  subq $24, %rsp
  movsd %xmm0, (%rsp)
  movsd %xmm1, 8(%rsp)
  movl %r11d, %edi
  call tessera_find_target
  movsd (%rsp), %xmm0
  movsd 8(%rsp), %xmm1
  addq $24, %rsp
  popq %r9
  popq %r8
  popq %rcx
  popq %rdx
  popq %rsi
  popq %rdi
  jmp *%rax

  .set tessera_index, 0
  .macro tessera_export name
  .globl \name
  .type \name, @function
\name:
  movl $tessera_index, %r11d
  jmp tessera_dispatch
  .size \name, . - \name
  .set tessera_index, tessera_index + 1
  .endm
)"
#define TESSERA_ENTRY_POINT(name) "tessera_export " #name "\n"
#include "tessera/embed/stand_in/entry_points.inc"
#include "tessera/embed/stand_in/interop_entry_points.inc"
#undef TESSERA_ENTRY_POINT
    ".popsection\n");

}  // namespace tessera::stand_in
