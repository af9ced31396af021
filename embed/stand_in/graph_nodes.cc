// Handlers for graph nodes that a program adds explicitly. A node takes its context from its
// parameters, or else from the calling thread, so both are set to the slice's green context during
// the call.
#include <mutex>

#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/slices.h"

namespace tessera::stand_in {
namespace {

// CUDA allows a green context to be current on one thread at a time.
struct CurrentGreenContextMutex {
  std::mutex mutex;
};

// Puts the slice's context in place of the primary one in a call's arguments.
class ContextReplacer {
 public:
  ContextReplacer(CUcontext primary, CUcontext green) : primary_(primary), green_(green) {}
  // A new node's results come back in its parameters, so those are changed in place and restored.
  ~ContextReplacer() {
    if (changed_ != nullptr) *changed_ = primary_;
  }

  template <typename T>
  T Replace(T other) {
    return other;
  }
  CUcontext Replace(CUcontext context) { return context == primary_ ? green_ : context; }
  const CUDA_KERNEL_NODE_PARAMS* Replace(const CUDA_KERNEL_NODE_PARAMS* kernel) {
    if (kernel == nullptr) return nullptr;
    kernel_ = *kernel;
    kernel_.ctx = Replace(kernel_.ctx);
    return &kernel_;
  }
  CUgraphNodeParams* Replace(CUgraphNodeParams* node) {
    CUcontext* context = node == nullptr ? nullptr : ContextOf(*node);
    if (context != nullptr && *context == primary_) {
      changed_ = context;
      *context = green_;
    }
    return node;
  }

 private:
  static CUcontext* ContextOf(CUgraphNodeParams& node) {
    switch (node.type) {
      case CU_GRAPH_NODE_TYPE_KERNEL:
        return &node.kernel.ctx;
      case CU_GRAPH_NODE_TYPE_MEMCPY:
        return &node.memcpy.copyCtx;
      case CU_GRAPH_NODE_TYPE_MEMSET:
        return &node.memset.ctx;
      case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        return &node.conditional.ctx;
      default:
        return nullptr;
    }
  }

  CUcontext primary_;
  CUcontext green_;
  CUDA_KERNEL_NODE_PARAMS kernel_ = {};
  CUcontext* changed_ = nullptr;
};

template <EntryPoint kEntry, typename... Arguments>
CUresult InSlice(Arguments... arguments) {
  const auto real = Real<CUresult (*)(Arguments...)>(kEntry);
  std::optional<Placement> placement;
  TESSERA_CU_TRY(FindPlacement(placement));
  if (!placement || placement->green == nullptr) return real(arguments...);
  CUcontext green = nullptr;
  TESSERA_CU_TRY(TESSERA_REAL(cuCtxFromGreenCtx)(&green, placement->green));
  // The green context keeps the primary one alive, so this retain and release only get its handle.
  CUcontext primary = nullptr;
  TESSERA_CU_TRY(TESSERA_REAL(cuDevicePrimaryCtxRetain)(&primary, placement->device));
  TESSERA_CU_TRY(TESSERA_REAL(cuDevicePrimaryCtxRelease_v2)(placement->device));
  CUcontext current = nullptr;
  TESSERA_CU_TRY(TESSERA_REAL(cuCtxGetCurrent)(&current));

  const std::lock_guard lock(PerProcess<CurrentGreenContextMutex>().mutex);
  const PushedContext pushed(current == primary ? green : nullptr);
  ContextReplacer replacer(primary, green);
  return real(replacer.Replace(arguments)...);
}

}  // namespace

void AddGraphNodeHandlers(HandlerTable& table) {
  TESSERA_HANDLE_AS(table, kConfines, cuGraphAddKernelNode, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphAddKernelNode_v2, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphKernelNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphKernelNodeSetParams_v2, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphExecKernelNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphExecKernelNodeSetParams_v2, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphAddMemcpyNode, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphMemcpyNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphExecMemcpyNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphAddMemsetNode, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphMemsetNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphExecMemsetNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphAddNode, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphAddNode_v2, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphExecNodeSetParams, InSlice);
  TESSERA_HANDLE_AS(table, kConfines, cuGraphConditionalHandleCreate, InSlice);
}

}  // namespace tessera::stand_in
