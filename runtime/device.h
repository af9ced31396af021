#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "tessera/base/fork.h"
#include "tessera/base/task_queue.h"
#include "tessera/device/backend.h"
#include "tessera/device/kernel_plans.h"
#include "tessera/device/memory/pool.h"
#include "tessera/runtime/instruments/instruments.h"
#include "tessera/runtime/tensor/failures.h"
#include "tessera/runtime/tensor/late_errors.h"
#include "tessera/runtime/tensor/pending_tensors.h"

namespace tessera::internal {

class Runtime;

// A running logical device. Its context, its scopes and its tensors share ownership of it.
class Device {
 public:
  Device(std::shared_ptr<Runtime> runtime, std::shared_ptr<Platform> platform,
         const PhysicalDevice& physical, const LogicalDevice& logical,
         std::shared_ptr<DeviceBackend> backend);

  void Retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void Release() {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1 && !forked()) delete this;
  }

  const std::string& name() const { return name_; }
  const std::string& type() const { return physical_.type; }
  int index() const { return index_; }
  const std::string& label() const { return label_; }
  // The name with the label, for messages.
  const std::string& title() const { return title_; }
  // True unless the type is "CPU". Placement uses this; it says nothing about the back end.
  bool is_accelerator() const { return is_accelerator_; }
  const PhysicalDevice& physical() const { return physical_; }

  Runtime& runtime() const { return *runtime_; }
  Platform& platform() const { return *platform_; }
  DeviceBackend& backend() const { return *backend_; }
  const BackendProperties& properties() const { return properties_; }
  Stream& stream() const { return stream_; }
  Pool& pool() const { return *pool_; }
  KernelPlans& plans() const { return *plans_; }
  FaultLog& faults() { return faults_; }
  UnreadFailures& failures() { return *failures_; }
  PendingTensors& pending() { return pending_; }
  TaskQueue& callbacks() { return callbacks_; }

  const Instruments& instruments() const { return instruments_; }

  // As Pool::Allocate, unless an instrument refuses.
  BufferRef Allocate(size_t bytes, std::string_view owner, absl::Status& error) {
    if (instruments_.any()) [[unlikely]] {
      error = instruments_.Permit(Activity::kAllocation, *this);
      if (!error.ok()) return {};
    }
    return pool_->Allocate(bytes, owner, error);
  }
  // As Pool::TryAllocate. Returns an error only if an instrument refuses.
  absl::StatusOr<BufferRef> TryAllocate(size_t bytes, std::string_view owner);
  // Calls `queue`, which queues work on this device, and reports that work to the instruments,
  // which may refuse it.
  template <typename Queue>
  absl::Status Perform(Activity activity, std::string_view name, const Queue& queue) {
    if (instruments_.any()) [[unlikely]] {
      return PerformInstrumented(activity, name, queue);
    }
    return queue();
  }

  // As the CudaInterop methods of the same names. On a device without CudaInterop, the other
  // library's work runs on the calling thread, so MakeGuestWait blocks and WaitForGuest does
  // nothing.
  absl::Status MakeGuestWait(void* cuda_stream);
  absl::Status WaitForGuest(void* cuda_stream);

  // Fails if this device's memory cannot be shared with other code, as on a plug-in's device.
  absl::Status CheckHasPointers() const;

  // Queues a copy from this device's memory to itself.
  absl::Status CopyWithin(void* to, const void* from, size_t bytes);

  bool forked() const { return process_.forked(); }
  bool accepts_ops() const {
    return refusal_.load(std::memory_order_relaxed) == nullptr && !forked();
  }
  // The error to report when accepts_ops() is false.
  absl::Status Refusal() const;
  // Makes all later ops fail. `reason` is not copied, so it must be a string literal.
  void RefuseOps(const char* reason) { refusal_ = reason; }

  // Waits for what has been issued so far, then reports a failure that nobody has read.
  absl::Status Sync();
  // Drains, ends threads and gives back idle memory. Tensors can still be read.
  void Close();

 private:
  ~Device();
  absl::Status PerformInstrumented(Activity activity, std::string_view name,
                                   absl::FunctionRef<absl::Status()> queue);

  std::atomic<int64_t> references_ = 0;
  std::atomic<const char*> refusal_ = nullptr;
  const ProcessStamp process_;
  const bool is_accelerator_;
  const BackendProperties properties_;
  const int index_;
  const std::shared_ptr<Runtime> runtime_;
  const Instruments& instruments_;
  const std::shared_ptr<Platform> platform_;
  const PhysicalDevice physical_;
  const std::string name_;
  const std::string label_;
  const std::string title_;
  const std::shared_ptr<DeviceBackend> backend_;
  Stream& stream_;
  const std::shared_ptr<Pool> pool_;
  const std::shared_ptr<KernelPlans> plans_;
  const std::shared_ptr<UnreadFailures> failures_;
  FaultLog faults_;
  PendingTensors pending_;
  TaskQueue callbacks_;
};

class DeviceRef {
 public:
  DeviceRef(Device* device = nullptr) : device_(device) {
    if (device_ != nullptr) device_->Retain();
  }
  DeviceRef(const DeviceRef& other) : DeviceRef(other.device_) {}
  DeviceRef(DeviceRef&& other) noexcept : device_(std::exchange(other.device_, nullptr)) {}
  DeviceRef& operator=(DeviceRef other) noexcept {
    std::swap(device_, other.device_);
    return *this;
  }
  ~DeviceRef() {
    if (device_ != nullptr) device_->Release();
  }

  Device* get() const { return device_; }
  Device* operator->() const { return device_; }
  Device& operator*() const { return *device_; }
  explicit operator bool() const { return device_ != nullptr; }

 private:
  Device* device_;
};

absl::Status ForkedError();

}  // namespace tessera::internal
