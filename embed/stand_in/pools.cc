#include "tessera/embed/stand_in/pools.h"

#include <algorithm>
#include <map>

#include "tessera/embed/stand_in/allocations.h"
#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/per_process.h"
#include "tessera/embed/stand_in/routing.h"

namespace tessera::stand_in {
namespace {

// One slice's part of a pool. Threads outside any slice have a share too, which has no accounts.
struct Share {
  explicit Share(ChargedAccounts accounts) : charge(std::move(accounts)) {}

  Charge charge;
  std::atomic<size_t> live_bytes = 0;
};

struct Pool {
  std::optional<CUmemLocation> location;                 // Absent for a card's default pool.
  std::map<const void*, std::shared_ptr<Share>> shares;  // By their scopes' ids.
};

struct Pools {
  std::atomic<bool> is_used = false;
  // Held while the accounts are called. Taken before any stream's mutex.
  std::mutex mutex;
  std::map<CUmemoryPool, Pool> by_handle;
};

// An account that is called under Pools::mutex may re-enter this file on the same thread.
thread_local constinit bool holds_pools = false;

class PoolsLock {
 public:
  explicit PoolsLock(bool waits) : lock_(PerProcess<Pools>().mutex, std::defer_lock) {
    if (waits) {
      lock_.lock();
    } else if (holds_pools || !PerProcess<Pools>().is_used || !lock_.try_lock()) {
      return;
    }
    holds_pools = true;
  }
  ~PoolsLock() {
    if (lock_) holds_pools = false;
  }

  explicit operator bool() const { return lock_.owns_lock(); }
  std::map<CUmemoryPool, Pool>& pools() const { return PerProcess<Pools>().by_handle; }

 private:
  std::unique_lock<std::mutex> lock_;
};

// The bytes that the pool holds beyond what has been charged. Negative if the pool has shrunk.
int64_t UnpaidBytes(CUmemoryPool handle, const Pool& pool) {
  cuuint64_t reserved = 0;
  TESSERA_REAL(cuMemPoolGetAttribute)(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
  auto unpaid = static_cast<int64_t>(reserved);
  for (const auto& [id, share] : pool.shares) unpaid -= static_cast<int64_t>(share->charge.bytes());
  return unpaid;
}

void RefundReleased(CUmemoryPool handle, Pool& pool) {
  auto released = static_cast<size_t>(std::max<int64_t>(0, -UnpaidBytes(handle, pool)));
  for (const auto& [id, share] : pool.shares) {
    const size_t paid = share->charge.bytes();
    const size_t refund = std::min(released, paid - std::min<size_t>(paid, share->live_bytes));
    share->charge.ShrinkTo(paid - refund);
    released -= refund;
  }
  // Drop unused shares, because each holds its account and so keeps its slice alive.
  std::erase_if(pool.shares, [](const auto& entry) {
    return entry.second->charge.bytes() == 0 && entry.second.use_count() == 1;
  });
}

void TrimAll(const PoolsLock& lock) {
  const RelaxedCaptureMode relaxed;
  for (auto& [handle, pool] : lock.pools()) {
    if (pool.shares.empty()) continue;
    TESSERA_REAL(cuMemPoolTrimTo)(handle, 0);
    RefundReleased(handle, pool);
  }
}

struct Request {
  CUdeviceptr* address;
  size_t bytes;
  CUmemoryPool pool;
  CUstream stream;  // Never null.
};

CUresult AllocateUncharged(const Request& request) {
  const Route route(request.stream, false, Use::kQueue);
  TESSERA_CU_TRY(route.result());
  return TESSERA_REAL(cuMemAllocFromPoolAsync)(request.address, request.bytes, request.pool,
                                               route.stream());
}

CUresult FreeUncharged(CUdeviceptr address, CUstream stream) {
  const Route route(stream, false, Use::kQueue);
  TESSERA_CU_TRY(route.result());
  return TESSERA_REAL(cuMemFreeAsync)(address, route.stream());
}

// The pool's growth is known only after allocating, so an allocation that exceeds the budget is
// freed again. Only the last try counts that as a failed allocation in the slice's stats.
CUresult TryToAllocate(const Request& request, Pool& pool, Share& share, bool is_last_try) {
  const auto grow_to = [&](size_t bytes) {
    const Charge& charge = share.charge;
    const bool is_over_budget = !is_last_try && bytes > charge.bytes() && charge.accounts() &&
                                bytes - charge.bytes() > charge.accounts().GetUsage().free;
    return !is_over_budget && share.charge.GrowTo(bytes);
  };
  if (!grow_to(share.live_bytes + std::min(request.bytes, size_t{1} << 60))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  TESSERA_CU_TRY(AllocateUncharged(request));
  const int64_t unpaid = UnpaidBytes(request.pool, pool);
  if (unpaid <= 0 || grow_to(share.charge.bytes() + unpaid)) return CUDA_SUCCESS;
  TESSERA_CU_TRY(FreeUncharged(*request.address, request.stream));
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// A pool can only give back what its streams have finished with.
void WaitForFrees(CUstream stream) {
  const RelaxedCaptureMode relaxed;
  TESSERA_REAL(cuStreamSynchronize)(Route(stream, false, Use::kWait).stream());
}

CUresult Allocate(const Request& request, CUdevice stream_device) {
  // During a capture, the call only adds a graph node, whose memory is charged with the graph.
  if (request.bytes == 0 || IsCapturing(Route(request.stream, false, Use::kInspect).stream())) {
    return AllocateUncharged(request);
  }
  const PoolsLock lock(true);
  Pool& pool = lock.pools()[request.pool];
  if (pool.location && pool.location->type != CU_MEM_LOCATION_TYPE_DEVICE &&
      pool.location->type != CU_MEM_LOCATION_TYPE_NONE) {
    return AllocateUncharged(request);
  }
  PerProcess<Pools>().is_used = true;
  const bool names_card = pool.location && pool.location->type == CU_MEM_LOCATION_TYPE_DEVICE;
  ChargedAccounts accounts = ChargedAccounts::On(names_card ? pool.location->id : stream_device);
  std::shared_ptr<Share>& known = pool.shares[accounts.scope_id];
  if (known == nullptr) known = std::make_shared<Share>(std::move(accounts));
  const std::shared_ptr<Share> share = known;

  CUresult result = TryToAllocate(request, pool, *share, false);
  for (const bool is_second_try : {true, false}) {
    if (result != CUDA_ERROR_OUT_OF_MEMORY) break;
    WaitForFrees(request.stream);
    TrimAll(lock);
    if (is_second_try) result = TryToAllocate(request, pool, *share, true);
  }
  if (result == CUDA_SUCCESS) {
    share->live_bytes += request.bytes;
    const auto subtract_live_bytes = [share, bytes = request.bytes](void*) {
      share->live_bytes -= bytes;
    };
    AddAllocation(KeyOf(*request.address), std::shared_ptr<void>(share.get(), subtract_live_bytes),
                  nullptr);
  }
  RefundReleased(request.pool, pool);
  return result;
}

template <EntryPoint kEntry>
CUstream Named(CUstream stream) {
  constexpr bool kIsPerThread = IsPerThread(kEntry);
  return stream != nullptr ? stream : kIsPerThread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

CUresult FindDevice(CUstream stream, CUdevice& device) {
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    return TESSERA_REAL(cuCtxGetDevice)(&device);
  }
  const std::shared_ptr<Stream> known = Streams::Get().Find(stream);
  if (known == nullptr) return TESSERA_REAL(cuStreamGetDevice)(stream, &device);
  device = known->context.device;
  return CUDA_SUCCESS;
}

template <EntryPoint kEntry>
CUresult AllocateFromPool(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  CUdevice device = 0;
  TESSERA_CU_TRY(FindDevice(Named<kEntry>(stream), device));
  return Allocate({address, bytes, pool, Named<kEntry>(stream)}, device);
}

template <EntryPoint kEntry>
CUresult AllocateAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  CUdevice device = 0;
  CUmemoryPool pool = nullptr;
  TESSERA_CU_TRY(FindDevice(Named<kEntry>(stream), device));
  TESSERA_CU_TRY(TESSERA_REAL(cuDeviceGetMemPool)(&pool, device));
  return Allocate({address, bytes, pool, Named<kEntry>(stream)}, device);
}

template <EntryPoint kEntry>
CUresult FreeAsync(CUdeviceptr address, CUstream given) {
  CUstream stream = Named<kEntry>(given);
  if (IsCapturing(Route(stream, false, Use::kInspect).stream()))
    return FreeUncharged(address, stream);
  return FreeAllocation(KeyOf(address), [&] { return FreeUncharged(address, stream); });
}

CUresult Create(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  TESSERA_CU_TRY(TESSERA_REAL(cuMemPoolCreate)(pool, properties));
  PoolsLock(true).pools()[*pool].location = properties->location;
  return CUDA_SUCCESS;
}

template <EntryPoint kEntry>
CUresult FindByLocation(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  TESSERA_CU_TRY(Real<decltype(&::cuMemGetMemPool)>(kEntry)(pool, location, type));
  PoolsLock(true).pools()[*pool].location = *location;
  return CUDA_SUCCESS;
}

// Allocations that outlive the pool keep their shares charged, since they keep the pool's memory.
CUresult Destroy(CUmemoryPool pool) {
  const PoolsLock lock(true);
  TESSERA_CU_TRY(TESSERA_REAL(cuMemPoolDestroy)(pool));
  lock.pools().erase(pool);
  return CUDA_SUCCESS;
}

CUresult Trim(CUmemoryPool pool, size_t bytes_to_keep) {
  TESSERA_CU_TRY(TESSERA_REAL(cuMemPoolTrimTo)(pool, bytes_to_keep));
  const PoolsLock lock(true);
  RefundReleased(pool, lock.pools()[pool]);
  return CUDA_SUCCESS;
}

}  // namespace

void RefundReleasedPoolMemory() {
  const PoolsLock lock(false);
  if (!lock) return;
  for (auto& [handle, pool] : lock.pools()) RefundReleased(handle, pool);
}

void TrimPoolsIfOverBudget(const ChargedAccounts& accounts, size_t bytes) {
  const PoolsLock lock(false);
  if (lock && accounts && bytes > accounts.GetUsage().free) TrimAll(lock);
}

void AddPoolHandlers(HandlerTable& table) {
  TESSERA_HANDLE_WITH_PTSZ(table, kCharges, cuMemAllocAsync, AllocateAsync);
  TESSERA_HANDLE_WITH_PTSZ(table, kCharges, cuMemAllocFromPoolAsync, AllocateFromPool);
  TESSERA_HANDLE_WITH_PTSZ(table, kCharges, cuMemFreeAsync, FreeAsync);
  TESSERA_HANDLE(table, kCharges, cuMemPoolCreate, Create);
  TESSERA_HANDLE(table, kCharges, cuMemPoolDestroy, Destroy);
  TESSERA_HANDLE(table, kCharges, cuMemPoolTrimTo, Trim);
  TESSERA_HANDLE_AS(table, kTracks, cuMemGetMemPool, FindByLocation);
  TESSERA_HANDLE_AS(table, kTracks, cuMemGetDefaultMemPool, FindByLocation);
}

}  // namespace tessera::stand_in
