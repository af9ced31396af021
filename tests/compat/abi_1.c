// What a program that was built against version 1 of the C ABI has compiled in.
#include <stddef.h>

#include "tessera/capi/tessera.h"

#define FIELD(type, field, offset, size) \
  _Static_assert(offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (size), #field)
#define VALUE(name, value) _Static_assert((name) == (value), #name)

FIELD(tessera_context_options, size, 0, 8);
FIELD(tessera_context_options, config, 8, 8);
FIELD(tessera_context_options, emulated_gpus, 16, 8);
FIELD(tessera_context_options, max_delay_us, 24, 8);
FIELD(tessera_context_options, seed, 32, 8);
FIELD(tessera_device_info, size, 0, 8);
FIELD(tessera_device_info, name, 8, 8);
FIELD(tessera_device_info, label, 16, 8);
FIELD(tessera_device_info, physical_device, 24, 8);
FIELD(tessera_device_info, memory_limit_bytes, 32, 8);
FIELD(tessera_device_info, sm_count, 40, 4);
FIELD(tessera_device_info, emulated, 44, 4);
FIELD(tessera_tensor_info, size, 0, 8);
FIELD(tessera_tensor_info, dtype, 8, 4);
FIELD(tessera_tensor_info, rank, 12, 4);
FIELD(tessera_tensor_info, dims, 16, 8);
FIELD(tessera_tensor_info, bytes, 24, 8);
FIELD(tessera_tensor_info, device, 32, 8);
FIELD(tessera_collective_options, size, 0, 8);
FIELD(tessera_collective_options, collective, 8, 4);
FIELD(tessera_collective_options, group_size, 12, 4);
FIELD(tessera_collective_options, group_key, 16, 4);
FIELD(tessera_collective_options, instance_key, 20, 4);
FIELD(tessera_collective_options, merge_op, 24, 4);
FIELD(tessera_collective_options, divide, 28, 4);
FIELD(tessera_collective_options, is_source, 32, 4);
FIELD(tessera_collective_options, timeout_ms, 36, 4);
FIELD(tessera_allocator_callbacks, size, 0, 8);
FIELD(tessera_allocator_callbacks, self, 8, 8);
FIELD(tessera_allocator_callbacks, allocate, 16, 8);
FIELD(tessera_allocator_callbacks, deallocate, 24, 8);
FIELD(tessera_fault_options, size, 0, 8);
FIELD(tessera_fault_options, device, 8, 8);
FIELD(tessera_fault_options, site, 16, 8);
FIELD(tessera_fault_options, skip, 24, 8);
FIELD(tessera_fault_options, count, 32, 8);

VALUE(TESSERA_FLOAT32, 0);
VALUE(TESSERA_FLOAT64, 1);
VALUE(TESSERA_FLOAT16, 2);
VALUE(TESSERA_BFLOAT16, 3);
VALUE(TESSERA_INT32, 4);
VALUE(TESSERA_INT64, 5);
VALUE(TESSERA_UINT8, 6);
VALUE(TESSERA_BOOL, 7);
VALUE(TESSERA_ALL_REDUCE, 0);
VALUE(TESSERA_REDUCE_SCATTER, 1);
VALUE(TESSERA_ALL_GATHER, 2);
VALUE(TESSERA_ALL_TO_ALL, 3);
VALUE(TESSERA_BROADCAST, 4);
VALUE(TESSERA_BARRIER, 5);
VALUE(TESSERA_ADD, 0);
VALUE(TESSERA_MUL, 1);
VALUE(TESSERA_MAX, 2);
VALUE(TESSERA_MIN, 3);
VALUE(TESSERA_FAULT_ALLOCATION, 0);
VALUE(TESSERA_FAULT_LAUNCH, 1);
VALUE(TESSERA_FAULT_COPY, 2);
VALUE(TESSERA_FAULT_COLLECTIVE, 3);

// A declaration that conflicts with the header does not compile.
uint32_t tessera_abi_version(void);
const char* tessera_version(void);
int32_t tessera_status_code(const tessera_status*);
const char* tessera_status_message(const tessera_status*);
void tessera_status_free(tessera_status*);
void tessera_text_free(char*);
tessera_status* tessera_context_create(const tessera_context_options*, tessera_context**);
void tessera_context_free(tessera_context*);
tessera_status* tessera_reconfigure(tessera_context*, const char*);
tessera_status* tessera_sync(tessera_context*, const char*);
tessera_status* tessera_trim(tessera_context*, const char*);
tessera_status* tessera_describe_machine(tessera_context*, char**);
tessera_status* tessera_device_count(tessera_context*, const char*, size_t*);
tessera_status* tessera_device_get(tessera_context*, const char*, size_t, tessera_device_info*);
tessera_status* tessera_device_stat(tessera_context*, const char*, const char*, double*);
tessera_status* tessera_stats_report(tessera_context*, const char*, char**);
tessera_status* tessera_tensor_create(tessera_context*, const char*, int32_t, const int64_t*,
                                      size_t, const void*, size_t, tessera_tensor**);
void tessera_tensor_free(tessera_tensor*);
tessera_status* tessera_tensor_get_info(const tessera_tensor*, tessera_tensor_info*);
tessera_status* tessera_tensor_read(const tessera_tensor*, void*, size_t);
tessera_status* tessera_tensor_wait(const tessera_tensor*);
tessera_status* tessera_tensor_to(const tessera_tensor*, const char*, tessera_tensor**);
tessera_status* tessera_attrs_create(tessera_attrs**);
void tessera_attrs_free(tessera_attrs*);
tessera_status* tessera_attrs_set_bool(tessera_attrs*, const char*, int32_t);
tessera_status* tessera_attrs_set_int(tessera_attrs*, const char*, int64_t);
tessera_status* tessera_attrs_set_float(tessera_attrs*, const char*, double);
tessera_status* tessera_attrs_set_dtype(tessera_attrs*, const char*, int32_t);
tessera_status* tessera_attrs_set_ints(tessera_attrs*, const char*, const int64_t*, size_t);
tessera_status* tessera_execute(tessera_context*, const char*, const char*, tessera_tensor* const*,
                                size_t, const tessera_attrs*, tessera_tensor**, size_t);
tessera_status* tessera_collective(tessera_context*, const tessera_tensor*,
                                   const tessera_collective_options*, tessera_tensor**);
tessera_status* tessera_abort_group(tessera_context*, int32_t, const char*);
tessera_status* tessera_join_job(tessera_context*, int32_t*, int32_t*);
tessera_status* tessera_stream_lend(tessera_context*, const char*, int32_t, tessera_stream**);
tessera_status* tessera_stream_get(const tessera_stream*, void**, int32_t*);
void tessera_stream_free(tessera_stream*);
tessera_status* tessera_allocator_create(tessera_context*, const char*, tessera_allocator**);
void tessera_allocator_free(tessera_allocator*);
tessera_status* tessera_allocate(tessera_allocator*, size_t, void*, void**);
tessera_status* tessera_deallocate(tessera_allocator*, void*, void*);
tessera_status* tessera_allocator_get_callbacks(tessera_allocator*, tessera_allocator_callbacks*);
tessera_status* tessera_allocator_for_torch(tessera_allocator*, const char**, const char**);
tessera_status* tessera_tensor_wrap(tessera_context*, const char*, int32_t, const int64_t*, size_t,
                                    void*, void (*)(void*), void*, void*, tessera_tensor**);
tessera_status* tessera_tensor_from_dlpack(tessera_context*, const char*,
                                           struct DLManagedTensorVersioned*, void*,
                                           tessera_tensor**);
tessera_status* tessera_tensor_to_dlpack(const tessera_tensor*, void*, int32_t,
                                         struct DLManagedTensorVersioned**);
tessera_status* tessera_fault_inject(tessera_context*, const tessera_fault_options*,
                                     tessera_fault**);
tessera_status* tessera_fault_times_fired(const tessera_fault*, int64_t*);
void tessera_fault_free(tessera_fault*);
tessera_status* tessera_profiler_start(tessera_context*, int64_t, tessera_profiler**);
tessera_status* tessera_profiler_save(const tessera_profiler*, const char*);
void tessera_profiler_free(tessera_profiler*);
