// The CUDA driver, loaded on first use.
#pragma once

#include <cuda.h>

#include <string_view>

#include "tessera/base/fork.h"
#include "tessera/base/shared_library.h"
#include "tessera/base/status.h"

// Calls a driver function, and gives its result as a status.
#define TESSERA_CU(function, ...) \
  ::tessera::internal::CuStatus(::tessera::internal::Cu().function(__VA_ARGS__), #function)

namespace tessera::internal {

struct Driver {
  SharedLibrary library{{"libcuda.so.1"}};
  ProcessStamp process;

  TESSERA_FUNCTION(cuInit);
  TESSERA_FUNCTION(cuDriverGetVersion);
  TESSERA_FUNCTION(cuGetErrorString);
  TESSERA_FUNCTION(cuDeviceGetCount);
  TESSERA_FUNCTION(cuDeviceGet);
  TESSERA_FUNCTION(cuDeviceGetUuid_v2);
  TESSERA_FUNCTION(cuDeviceGetAttribute);
  TESSERA_FUNCTION(cuDevicePrimaryCtxRetain);
  TESSERA_FUNCTION(cuCtxGetCurrent);
  TESSERA_FUNCTION(cuCtxSetCurrent);
  TESSERA_FUNCTION(cuCtxGetStreamPriorityRange);

  TESSERA_FUNCTION(cuStreamCreateWithPriority);
  TESSERA_FUNCTION(cuStreamDestroy);
  TESSERA_FUNCTION(cuStreamSynchronize);
  TESSERA_FUNCTION(cuStreamQuery);
  TESSERA_FUNCTION(cuStreamGetCtx);
  TESSERA_FUNCTION(cuStreamWaitEvent);
  TESSERA_FUNCTION(cuStreamBeginCapture);
  TESSERA_FUNCTION(cuStreamEndCapture);
  TESSERA_FUNCTION(cuGraphInstantiateWithFlags);
  TESSERA_FUNCTION(cuGraphLaunch);
  TESSERA_FUNCTION(cuGraphDestroy);
  TESSERA_FUNCTION(cuGraphExecDestroy);
  TESSERA_FUNCTION(cuEventCreate);
  TESSERA_FUNCTION(cuEventDestroy);
  TESSERA_FUNCTION(cuEventRecord);
  TESSERA_FUNCTION(cuEventQuery);
  TESSERA_FUNCTION(cuEventElapsedTime);
  TESSERA_FUNCTION(cuEventSynchronize);

  TESSERA_FUNCTION(cuMemGetInfo);
  TESSERA_FUNCTION(cuMemGetAllocationGranularity);
  TESSERA_FUNCTION(cuMemAddressReserve);
  TESSERA_FUNCTION(cuMemAddressFree);
  TESSERA_FUNCTION(cuMemCreate);
  TESSERA_FUNCTION(cuMemRelease);
  TESSERA_FUNCTION(cuMemMap);
  TESSERA_FUNCTION(cuMemUnmap);
  TESSERA_FUNCTION(cuMemSetAccess);
  TESSERA_FUNCTION(cuMemHostAlloc);
  TESSERA_FUNCTION(cuPointerGetAttributes);
  TESSERA_FUNCTION(cuMemcpyHtoDAsync);
  TESSERA_FUNCTION(cuMemcpyDtoHAsync);
  TESSERA_FUNCTION(cuMemcpyDtoDAsync);
  TESSERA_FUNCTION(cuMemcpyPeerAsync);

  TESSERA_OPTIONAL_FUNCTION(cuDeviceGetDevResource);
  TESSERA_OPTIONAL_FUNCTION(cuDevSmResourceSplitByCount);
  TESSERA_OPTIONAL_FUNCTION(cuDevResourceGenerateDesc);
  TESSERA_OPTIONAL_FUNCTION(cuGreenCtxCreate);
  TESSERA_OPTIONAL_FUNCTION(cuCtxFromGreenCtx);
  TESSERA_OPTIONAL_FUNCTION(cuGreenCtxStreamCreate);
};

// Loads and starts the driver, once.
absl::Status StartDriver();

// Usable once StartDriver has succeeded.
inline const Driver& Cu() {
  static const auto* const driver = new Driver;
  return *driver;
}

absl::Status CuError(CUresult result, std::string_view call);
inline absl::Status CuStatus(CUresult result, std::string_view call) {
  return result == CUDA_SUCCESS ? absl::OkStatus() : CuError(result, call);
}

inline CUdeviceptr DevicePointer(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

// Makes a context current, and puts the caller's own back afterwards.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context) {
    Cu().cuCtxGetCurrent(&previous_);
    switched_ = previous_ != context;
    if (switched_) Cu().cuCtxSetCurrent(context);
  }
  ~CurrentContext() {
    if (switched_) Cu().cuCtxSetCurrent(previous_);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  CUcontext previous_ = nullptr;
  bool switched_;
};

}  // namespace tessera::internal
