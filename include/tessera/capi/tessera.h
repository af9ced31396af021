// tessera's C ABI, in C11. The C++ headers describe the behaviour; docs/embedding.md has the rules.
//
// A function that can fail returns null on success, or else a status that the caller frees. It sets
// its outputs only on success. The caller owns every handle that it gets, and frees it with that
// type's own function, which accepts null. Handles may be freed in any order. A `device` is a name
// or a label. In a struct, set the first field to the struct's sizeof, zero the other fields, and
// then set those that you need.
#ifndef TESSERA_CAPI_TESSERA_H_
#define TESSERA_CAPI_TESSERA_H_

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

// The version rises when functions or fields are added. Existing ones never change or disappear.
#define TESSERA_ABI_VERSION 2
uint32_t tessera_abi_version(void);
const char* tessera_version(void);

typedef struct tessera_status tessera_status;
// Abseil's and gRPC's codes: 3 is an invalid argument, 8 out of memory. Null gives 0 and "".
int32_t tessera_status_code(const tessera_status* status);
const char* tessera_status_message(const tessera_status* status);
void tessera_status_free(tessera_status* status);
// Frees text that a function has returned through a char**.
void tessera_text_free(char* text);

// Contexts and devices

typedef struct tessera_context tessera_context;
typedef struct tessera_context_options {
  size_t size;
  const char* config;         // JSON or text proto.
  const char* emulated_gpus;  // Such as "2x16GiB", in place of the real ones.
  int64_t max_delay_us;       // The longest delay of each task on an emulated GPU.
  uint64_t seed;              // The seed of those delays.
} tessera_context_options;

// `options` may be null.
tessera_status* tessera_context_create(const tessera_context_options* options,
                                       tessera_context** context);
void tessera_context_free(tessera_context* context);
tessera_status* tessera_reconfigure(tessera_context* context, const char* config);
// As Context::Sync, which blocks, and Context::Trim. A null `device` means all devices.
tessera_status* tessera_sync(tessera_context* context, const char* device);
tessera_status* tessera_trim(tessera_context* context, const char* device);

// The physical devices, as `tessera devices --json` prints them.
tessera_status* tessera_describe_machine(tessera_context* context, char** json);

// The context owns the strings, which stay valid until it is freed.
typedef struct tessera_device_info {
  size_t size;
  const char* name;
  const char* label;
  const char* physical_device;
  int64_t memory_limit_bytes;  // -1 if there is none.
  int32_t sm_count;
  int32_t emulated;
} tessera_device_info;

// Count and describe the logical devices of a `type` such as "GPU". A null `type` means all types.
tessera_status* tessera_device_count(tessera_context* context, const char* type, size_t* count);
tessera_status* tessera_device_get(tessera_context* context, const char* type, size_t index,
                                   tessera_device_info* info);
tessera_status* tessera_device_stat(tessera_context* context, const char* device, const char* key,
                                    double* value);
// All stats of all devices. `format` is "table", "json", "csv" or "prometheus".
tessera_status* tessera_stats_report(tessera_context* context, const char* format, char** text);

// Tensors and ops

enum {
  TESSERA_FLOAT32,
  TESSERA_FLOAT64,
  TESSERA_FLOAT16,
  TESSERA_BFLOAT16,
  TESSERA_INT32,
  TESSERA_INT64,
  TESSERA_UINT8,
  TESSERA_BOOL,
  TESSERA_INT8
};

typedef struct tessera_tensor tessera_tensor;
// The tensor's handle owns `dims` and `device`, which stay valid until it is freed.
typedef struct tessera_tensor_info {
  size_t size;
  int32_t dtype;
  int32_t rank;
  const int64_t* dims;
  size_t bytes;
  const char* device;
} tessera_tensor_info;

// Copies `bytes` from the host.
tessera_status* tessera_tensor_create(tessera_context* context, const char* device, int32_t dtype,
                                      const int64_t* dims, size_t rank, const void* values,
                                      size_t bytes, tessera_tensor** tensor);
void tessera_tensor_free(tessera_tensor* tensor);
tessera_status* tessera_tensor_get_info(const tessera_tensor* tensor, tessera_tensor_info* info);
// Waits for the tensor's value, and copies it to the host.
tessera_status* tessera_tensor_read(const tessera_tensor* tensor, void* values, size_t bytes);
tessera_status* tessera_tensor_wait(const tessera_tensor* tensor);
tessera_status* tessera_tensor_to(const tessera_tensor* tensor, const char* device,
                                  tessera_tensor** copy);

typedef struct tessera_attrs tessera_attrs;
tessera_status* tessera_attrs_create(tessera_attrs** attrs);
void tessera_attrs_free(tessera_attrs* attrs);
tessera_status* tessera_attrs_set_bool(tessera_attrs* attrs, const char* name, int32_t value);
tessera_status* tessera_attrs_set_int(tessera_attrs* attrs, const char* name, int64_t value);
tessera_status* tessera_attrs_set_float(tessera_attrs* attrs, const char* name, double value);
tessera_status* tessera_attrs_set_dtype(tessera_attrs* attrs, const char* name, int32_t dtype);
tessera_status* tessera_attrs_set_ints(tessera_attrs* attrs, const char* name,
                                       const int64_t* values, size_t count);
tessera_status* tessera_attrs_set_floats(tessera_attrs* attrs, const char* name,
                                         const double* values, size_t count);
tessera_status* tessera_attrs_set_string(tessera_attrs* attrs, const char* name, const char* value);

// Runs an op by TensorFlow's name, on `device` or, if that is null, where its inputs are. `attrs`
// may be null. `output_count` must be the number of outputs that the op has.
tessera_status* tessera_execute(tessera_context* context, const char* device, const char* op,
                                tessera_tensor* const* inputs, size_t input_count,
                                const tessera_attrs* attrs, tessera_tensor** outputs,
                                size_t output_count);

// ONNX models

typedef struct tessera_onnx_model tessera_onnx_model;
typedef struct tessera_onnx_options {
  size_t size;
  const char* device;  // Null for the first GPU, or else the first CPU.
  int32_t dtype;       // TESSERA_FLOAT16 or TESSERA_BFLOAT16 converts the model's float32.
} tessera_onnx_options;
// The model owns the arrays and strings, which stay valid until it is freed.
typedef struct tessera_onnx_value_info {
  size_t size;
  const char* name;
  int32_t dtype;
  int32_t rank;                  // -1 if the file declares none.
  const int64_t* dims;           // -1 for a dynamic axis.
  const char* const* dim_names;  // The name of each dynamic axis, or "".
} tessera_onnx_value_info;

// `options` may be null.
tessera_status* tessera_onnx_load(tessera_context* context, const char* path,
                                  const tessera_onnx_options* options, tessera_onnx_model** model);
void tessera_onnx_free(tessera_onnx_model* model);
tessera_status* tessera_onnx_count(const tessera_onnx_model* model, size_t* inputs,
                                   size_t* outputs);
tessera_status* tessera_onnx_get_input(const tessera_onnx_model* model, size_t index,
                                       tessera_onnx_value_info* info);
tessera_status* tessera_onnx_get_output(const tessera_onnx_model* model, size_t index,
                                        tessera_onnx_value_info* info);
// Both arrays are in the model's order. The call does not wait for the results.
tessera_status* tessera_onnx_run(const tessera_onnx_model* model, tessera_tensor* const* inputs,
                                 size_t input_count, tessera_tensor** outputs, size_t output_count);

// Collectives

enum {
  TESSERA_ALL_REDUCE,
  TESSERA_REDUCE_SCATTER,
  TESSERA_ALL_GATHER,
  TESSERA_ALL_TO_ALL,
  TESSERA_BROADCAST,
  TESSERA_BARRIER
};
enum { TESSERA_ADD, TESSERA_MUL, TESSERA_MAX, TESSERA_MIN };

typedef struct tessera_collective_options {
  size_t size;
  int32_t collective;
  int32_t group_size;
  int32_t group_key;
  int32_t instance_key;
  int32_t merge_op;
  int32_t divide;      // If not 0, the result is divided by the group size.
  int32_t is_source;   // If not 0, this member is the source of a broadcast.
  int32_t timeout_ms;  // 0 for two minutes.
} tessera_collective_options;

// The calling member is the device of `input`. A barrier ignores the input's value. The call
// returns at once, without waiting for the other members.
tessera_status* tessera_collective(tessera_context* context, const tessera_tensor* input,
                                   const tessera_collective_options* options,
                                   tessera_tensor** output);
tessera_status* tessera_abort_group(tessera_context* context, int32_t group_key,
                                    const char* reason);
// Waits for the other processes that the launcher has started. From then on, collectives span them.
tessera_status* tessera_join_job(tessera_context* context, int32_t* rank, int32_t* world_size);

// Other libraries in a slice. A null `cuda_stream` is CUDA's default stream.

// As GuestScope::Enable: call it before anything else in the process uses a GPU.
tessera_status* tessera_guest_enable(void);
// Until tessera_guest_leave, this thread's CUDA allocations and launches belong to the slice.
tessera_status* tessera_guest_enter(tessera_context* context, const char* device);
// Ends the scope that this thread has entered last. A thread that ends leaves its scopes.
tessera_status* tessera_guest_leave(void);

typedef struct tessera_stream tessera_stream;
// The slice's own stream or, if `extra` is not 0, a new one on the same SMs.
tessera_status* tessera_stream_lend(tessera_context* context, const char* device, int32_t extra,
                                    tessera_stream** stream);
// Gives the cudaStream_t and the GPU's CUDA ordinal, or null and -1 if the device is not a real
// GPU.
tessera_status* tessera_stream_get(const tessera_stream* stream, void** cuda_stream,
                                   int32_t* cuda_device);
void tessera_stream_free(tessera_stream* stream);

typedef struct tessera_allocator tessera_allocator;
tessera_status* tessera_allocator_create(tessera_context* context, const char* device,
                                         tessera_allocator** allocator);
void tessera_allocator_free(tessera_allocator* allocator);
tessera_status* tessera_allocate(tessera_allocator* allocator, size_t bytes, void* cuda_stream,
                                 void** memory);
tessera_status* tessera_deallocate(tessera_allocator* allocator, void* memory, void* cuda_stream);

// tessera_allocate and tessera_deallocate as callbacks, which are valid until the allocator is
// freed. `allocate` returns null on an error.
typedef struct tessera_allocator_callbacks {
  size_t size;
  void* self;
  void* (*allocate)(void* self, size_t bytes, void* cuda_stream);
  void (*deallocate)(void* self, void* memory, void* cuda_stream);
} tessera_allocator_callbacks;
tessera_status* tessera_allocator_get_callbacks(tessera_allocator* allocator,
                                                tessera_allocator_callbacks* callbacks);

// Gives the names of two functions in this library, for torch.cuda.memory.CUDAPluggableAllocator.
// They stay bound to this allocator until the process ends. A process has 32 pairs of them.
tessera_status* tessera_allocator_for_torch(tessera_allocator* allocator, const char** allocate,
                                            const char** deallocate);

// Wraps `data` as a tensor, without a copy. `release(owner)`, unless null, is called when tessera
// is done with `data`.
tessera_status* tessera_tensor_wrap(tessera_context* context, const char* device, int32_t dtype,
                                    const int64_t* dims, size_t rank, void* data,
                                    void (*release)(void*), void* owner, void* cuda_stream,
                                    tessera_tensor** tensor);

struct DLManagedTensorVersioned;
// Takes ownership of `dlpack` on success. On failure the caller still owns it.
tessera_status* tessera_tensor_from_dlpack(tessera_context* context, const char* device,
                                           struct DLManagedTensorVersioned* dlpack,
                                           void* cuda_stream, tessera_tensor** tensor);
tessera_status* tessera_tensor_to_dlpack(const tessera_tensor* tensor, void* cuda_stream,
                                         int32_t read_only,
                                         struct DLManagedTensorVersioned** dlpack);

// Testing and profiling

enum {
  TESSERA_FAULT_ALLOCATION,
  TESSERA_FAULT_LAUNCH,
  TESSERA_FAULT_COPY,
  TESSERA_FAULT_COLLECTIVE
};

typedef struct tessera_fault tessera_fault;
typedef struct tessera_fault_options {
  size_t size;
  const char* device;  // Null for any.
  int64_t site;
  int64_t skip;
  int64_t count;  // 0 for one.
} tessera_fault_options;
// The fault lasts until it is freed.
tessera_status* tessera_fault_inject(tessera_context* context, const tessera_fault_options* options,
                                     tessera_fault** fault);
tessera_status* tessera_fault_times_fired(const tessera_fault* fault, int64_t* times);
void tessera_fault_free(tessera_fault* fault);

typedef struct tessera_profiler tessera_profiler;
// The profiler records until it is freed. With a `max_events` of 0, there are only NVTX ranges.
tessera_status* tessera_profiler_start(tessera_context* context, int64_t max_events,
                                       tessera_profiler** profiler);
tessera_status* tessera_profiler_save(const tessera_profiler* profiler, const char* path);
void tessera_profiler_free(tessera_profiler* profiler);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

#endif  // TESSERA_CAPI_TESSERA_H_
