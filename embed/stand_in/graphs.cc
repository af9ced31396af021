// Executable graphs: the memory that they allocate, and the SMs that they run on.
#include "tessera/embed/stand_in/graphs.h"

#include <algorithm>
#include <map>
#include <set>

#include "tessera/embed/stand_in/allocations.h"
#include "tessera/embed/stand_in/busy.h"
#include "tessera/embed/stand_in/charge.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/routing.h"

namespace tessera::stand_in {
namespace {

struct Contents {
  // A kernel runs on the SMs of its own context, whichever stream its graph is launched on.
  std::set<CUcontext> kernel_contexts;
  std::multimap<CUdeviceptr, CUdeviceptr> allocated_ranges;
  // The addresses that a launch leaves allocated, and those of earlier graphs that it frees.
  std::multiset<CUdeviceptr> leaves;
  std::vector<CUdeviceptr> frees;
  std::shared_ptr<void> charge;
};

struct Graphs {
  std::atomic<uint64_t> redirected_launches = 0;
  std::atomic<uint64_t> awaited_launches = 0;
  std::mutex mutex;
  std::map<CUgraphExec, std::shared_ptr<const Contents>> executables;
};

CUresult Inspect(CUgraph graph, Contents& contents);

CUresult InspectNode(CUgraphNode node, Contents& contents) {
  CUgraphNodeType type = {};
  TESSERA_CU_TRY(TESSERA_REAL(cuGraphNodeGetType)(node, &type));
  if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
    CUDA_KERNEL_NODE_PARAMS kernel = {};
    TESSERA_CU_TRY(TESSERA_REAL(cuGraphKernelNodeGetParams_v2)(node, &kernel));
    contents.kernel_contexts.insert(kernel.ctx);
  } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    CUDA_MEM_ALLOC_NODE_PARAMS memory = {};
    TESSERA_CU_TRY(TESSERA_REAL(cuGraphMemAllocNodeGetParams)(node, &memory));
    contents.allocated_ranges.emplace(memory.dptr, memory.dptr + memory.bytesize);
    contents.leaves.insert(memory.dptr);
  } else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    return TESSERA_REAL(cuGraphMemFreeNodeGetParams)(node, &contents.frees.emplace_back());
  } else if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
    CUgraph child = nullptr;
    TESSERA_CU_TRY(TESSERA_REAL(cuGraphChildGraphNodeGetGraph)(node, &child));
    return Inspect(child, contents);
  }
  return CUDA_SUCCESS;
}

CUresult Inspect(CUgraph graph, Contents& contents) {
  size_t count = 0;
  TESSERA_CU_TRY(TESSERA_REAL(cuGraphGetNodes)(graph, nullptr, &count));
  if (count == 0) return CUDA_SUCCESS;
  std::vector<CUgraphNode> nodes(count);
  TESSERA_CU_TRY(TESSERA_REAL(cuGraphGetNodes)(graph, nodes.data(), &count));
  for (CUgraphNode node : nodes) TESSERA_CU_TRY(InspectNode(node, contents));
  return CUDA_SUCCESS;
}

// Allocations that reuse each other's memory have overlapping addresses.
size_t Footprint(const Contents& contents) {
  size_t bytes = 0;
  CUdeviceptr counted_to = 0;
  for (const auto& [begin, end] : contents.allocated_ranges) {
    if (end <= counted_to) continue;
    bytes += end - std::max(begin, counted_to);
    counted_to = end;
  }
  return bytes;
}

// Charges a graph's memory when the graph is instantiated or updated. The driver allocates the
// memory only at launch, which is too late for the program to handle a failure well.
CUresult ChargeMemory(Contents& contents) {
  std::erase_if(contents.frees,
                [&](CUdeviceptr address) { return !contents.leaves.extract(address).empty(); });
  const Context* context = Streams::Get().CurrentContext();
  if (contents.allocated_ranges.empty() || context == nullptr) return CUDA_SUCCESS;
  const ChargedAccounts accounts = ChargedAccounts::On(context->device);
  if (!accounts) return CUDA_SUCCESS;
  std::shared_ptr<Charge> charge = Charge::Make(accounts, RoundLikeDriver(Footprint(contents)));
  if (charge == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  // Trim before refunding, because the driver would otherwise keep the memory for other graphs.
  const auto trim_graph_memory = [charge, device = context->device](void*) {
    const RelaxedCaptureMode relaxed;
    TESSERA_REAL(cuDeviceGraphMemTrim)(device);
  };
  contents.charge = std::shared_ptr<void>(charge.get(), trim_graph_memory);
  return CUDA_SUCCESS;
}

// `build` makes or updates `*executable` from `graph`.
CUresult Build(const CUgraphExec* executable, CUgraph graph,
               const std::function<CUresult()>& build) {
  auto inspected = std::make_shared<Contents>();
  TESSERA_CU_TRY(Inspect(graph, *inspected));
  TESSERA_CU_TRY(ChargeMemory(*inspected));
  TESSERA_CU_TRY(build());
  std::shared_ptr<const Contents> contents = std::move(inspected);
  Graphs& graphs = PerProcess<Graphs>();
  const std::lock_guard lock(graphs.mutex);
  graphs.executables[*executable].swap(contents);
  return CUDA_SUCCESS;
}

template <EntryPoint kEntry, typename... Rest>
CUresult Instantiate(CUgraphExec* executable, CUgraph graph, Rest... rest) {
  return Build(executable, graph, [&] {
    return Real<CUresult (*)(CUgraphExec*, CUgraph, Rest...)>(kEntry)(executable, graph, rest...);
  });
}

template <EntryPoint kEntry>
CUresult InstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                               CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  const auto real = Real<decltype(&::cuGraphInstantiateWithParams)>(kEntry);
  if (params != nullptr) params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  return Build(executable, graph, [&] {
    if (params == nullptr || (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0) {
      return real(executable, graph, params);
    }
    const Route route(params->hUploadStream, IsPerThread(kEntry), Use::kQueue);
    TESSERA_CU_TRY(route.result());
    CUstream given = std::exchange(params->hUploadStream, route.stream());
    const CUresult result = real(executable, graph, params);
    params->hUploadStream = given;
    return result;
  });
}

template <EntryPoint kEntry, typename... Rest>
CUresult Update(CUgraphExec executable, CUgraph graph, Rest... rest) {
  return Build(&executable, graph, [&] {
    return Real<CUresult (*)(CUgraphExec, CUgraph, Rest...)>(kEntry)(executable, graph, rest...);
  });
}

CUresult Destroy(CUgraphExec executable) {
  Graphs& graphs = PerProcess<Graphs>();
  std::unique_lock lock(graphs.mutex);
  const auto refunded_afterwards = graphs.executables.extract(executable);
  lock.unlock();
  return TESSERA_REAL(cuGraphExecDestroy)(executable);
}

CUresult CheckSms(const Contents& contents) {
  const GuestSlice* scope = ScopeSlice();
  if (scope == nullptr || scope->green == nullptr) return CUDA_SUCCESS;
  for (CUcontext handle : contents.kernel_contexts) {
    const Context* context = Streams::Get().FindContext(handle);
    if (context != nullptr &&
        (context->green == scope->green || context->device != scope->device)) {
      continue;
    }
    return Refuse(CUDA_ERROR_NOT_PERMITTED,
                  "a graph runs on the SMs that it was made for, and those are not this slice's. "
                  "Capture or build it inside a GuestScope on the slice.");
  }
  return CUDA_SUCCESS;
}

template <EntryPoint kEntry>
CUresult Launch(CUgraphExec executable, CUstream stream) {
  Graphs& graphs = PerProcess<Graphs>();
  std::unique_lock lock(graphs.mutex);
  const auto found = graphs.executables.find(executable);
  const std::shared_ptr<const Contents> contents =
      found == graphs.executables.end() ? nullptr : found->second;
  lock.unlock();
  if (contents != nullptr) TESSERA_CU_TRY(CheckSms(*contents));
  {
    constexpr bool kIsPerThread = IsPerThread(kEntry);
    const Route route(stream, kIsPerThread, Use::kQueue);
    TESSERA_CU_TRY(route.result());
    TESSERA_CU_TRY(Real<decltype(&::cuGraphLaunch)>(kEntry)(executable, route.stream()));
    if (route.stream() != stream) ++graphs.redirected_launches;
  }
  if (contents == nullptr) return CUDA_SUCCESS;
  for (const CUdeviceptr address : contents->frees) TakeAllocation(KeyOf(address));
  if (contents->charge == nullptr) return CUDA_SUCCESS;
  for (const CUdeviceptr address : contents->leaves) {
    AddAllocation(KeyOf(address), contents->charge, nullptr);
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult WaitForGreenContexts(CUdevice device) {
  for (const Context* context : Streams::Get().ListContexts()) {
    if (context->green == nullptr || context->device != device) continue;
    TESSERA_CU_TRY(TESSERA_REAL(cuCtxSynchronize_v2)(context->handle));
  }
  return CUDA_SUCCESS;
}

void WaitForRedirectedGraphs() {
  Graphs& graphs = PerProcess<Graphs>();
  const uint64_t launches = graphs.redirected_launches;
  // Synchronizing a context would invalidate the captures in progress on it.
  if (launches == graphs.awaited_launches || IsAnyCapturing()) return;
  const RelaxedCaptureMode relaxed;
  for (const Context* context : Streams::Get().ListContexts()) {
    if (context->green != nullptr) TESSERA_REAL(cuCtxSynchronize_v2)(context->handle);
  }
  graphs.awaited_launches = launches;
}

void AddGraphHandlers(HandlerTable& table) {
  TESSERA_HANDLE_AS(table, kCharges, cuGraphInstantiate, Instantiate);
  TESSERA_HANDLE_AS(table, kCharges, cuGraphInstantiate_v2, Instantiate);
  TESSERA_HANDLE_AS(table, kCharges, cuGraphInstantiateWithFlags, Instantiate);
  TESSERA_HANDLE_WITH_PTSZ(table, kCharges, cuGraphInstantiateWithParams, InstantiateWithParams);
  TESSERA_HANDLE_AS(table, kCharges, cuGraphExecUpdate, Update);
  TESSERA_HANDLE_AS(table, kCharges, cuGraphExecUpdate_v2, Update);
  TESSERA_HANDLE(table, kCharges, cuGraphExecDestroy, Destroy);
  TESSERA_HANDLE_WITH_PTSZ(table, kConfines, cuGraphLaunch, Launch);
}

}  // namespace tessera::stand_in
