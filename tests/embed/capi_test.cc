#include "tessera/capi/tessera.h"
#include "tessera/tests/support/matchers.h"
#include "tessera/tests/support/process.h"

namespace {

absl::Status Taken(tessera_status* status) {
  const absl::Status copy(static_cast<absl::StatusCode>(tessera_status_code(status)),
                          tessera_status_message(status));
  tessera_status_free(status);
  return copy;
}

class CAbi : public testing::Test {
 protected:
  void SetUp() override {
    const char* config =
        R"({"devices": [{"name": "GPU:0", "virtual_devices": [{"memory_limit": 8, "label": "a"}, {"memory_limit": 16}]}]})";
    const tessera_context_options options = {sizeof(options), config, "1GiB", 20, 1};
    ASSERT_OK(Taken(tessera_context_create(&options, &context_)));
    const float values[] = {1, 2, 3, 4};
    ASSERT_OK(Taken(tessera_tensor_create(context_, "a", TESSERA_FLOAT32, dims_, 2, values,
                                          sizeof(values), &x_)));
  }
  // The tensor outlives its context.
  void TearDown() override { tessera_context_free(context_), tessera_tensor_free(x_); }

  static std::vector<float> ReadAndFree(tessera_tensor* tensor) {
    tessera_tensor_info info = {};
    info.size = sizeof(info);
    EXPECT_OK(Taken(tessera_tensor_get_info(tensor, &info)));
    std::vector<float> values(info.bytes / sizeof(float));
    EXPECT_OK(Taken(tessera_tensor_read(tensor, values.data(), info.bytes)));
    tessera_tensor_free(tensor);
    return values;
  }

  const int64_t dims_[2] = {2, 2};
  tessera_context* context_ = nullptr;
  tessera_tensor* x_ = nullptr;
  tessera_tensor* out_ = nullptr;
};

TEST_F(CAbi, RunsOpsWithAttrs) {
  tessera_attrs* attrs = nullptr;
  ASSERT_OK(Taken(tessera_attrs_create(&attrs)));
  ASSERT_OK(Taken(tessera_attrs_set_bool(attrs, "transpose_a", 1)));
  tessera_tensor* inputs[] = {x_, x_};
  ASSERT_OK(Taken(tessera_execute(context_, "GPU:1", "MatMul", inputs, 2, attrs, &out_, 1)));
  EXPECT_THAT(ReadAndFree(out_), testing::ElementsAre(10, 14, 14, 20));
  ASSERT_OK(Taken(tessera_attrs_set_ints(attrs, "transpose_a", dims_, 2)));
  EXPECT_FAILS(Taken(tessera_execute(context_, nullptr, "MatMul", inputs, 2, attrs, &out_, 1)),
               kInvalidArgument, "a bool");
  EXPECT_FAILS(Taken(tessera_execute(context_, nullptr, "Neg", inputs, 1, nullptr, &out_, 0)),
               kInvalidArgument, "1 outputs");
  EXPECT_FAILS(Taken(tessera_execute(context_, nullptr, "Matmul", inputs, 2, nullptr, &out_, 1)),
               kNotFound, "\"MatMul\"");
  tessera_attrs_free(attrs);
}

TEST_F(CAbi, DescribesDevicesAndTheirUse) {
  tessera_device_info info = {};
  info.size = sizeof(info);
  ASSERT_OK(Taken(tessera_device_get(context_, "GPU", 0, &info)));
  EXPECT_EQ(std::tuple(std::string(info.label), info.memory_limit_bytes, info.emulated),
            std::tuple("a", 8 << 20, 1));
  tessera_allocator* allocator = nullptr;
  tessera_allocator_callbacks callbacks = {};
  callbacks.size = sizeof(callbacks);
  ASSERT_OK(Taken(tessera_allocator_create(context_, "GPU:1", &allocator)));
  ASSERT_OK(Taken(tessera_allocator_get_callbacks(allocator, &callbacks)));
  EXPECT_EQ(callbacks.allocate(callbacks.self, 17 << 20, nullptr), nullptr);
  void* memory = callbacks.allocate(callbacks.self, 1024, nullptr);
  double bytes = 0;
  ASSERT_OK(Taken(tessera_device_stat(context_, "GPU:1", "allocated_bytes.all.current", &bytes)));
  EXPECT_EQ(bytes, 1024);
  callbacks.deallocate(callbacks.self, memory, nullptr);
  EXPECT_FAILS(Taken(tessera_deallocate(allocator, memory, nullptr)), kInvalidArgument,
               "freed already");
  tessera_allocator_free(allocator);
  char* text = nullptr;
  ASSERT_OK(Taken(tessera_stats_report(context_, "json", &text)));
  EXPECT_THAT(text, testing::HasSubstr("/device:GPU:1"));
  tessera_text_free(text);
}

TEST_F(CAbi, WrapsInjectsAndProfiles) {
  float values[] = {5, 6, 7, 8};
  int releases = 0;
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  ASSERT_OK(Taken(tessera_tensor_wrap(context_, "CPU:0", TESSERA_FLOAT32, dims_, 2, values, release,
                                      &releases, nullptr, &out_)));
  EXPECT_THAT(ReadAndFree(out_), testing::ElementsAreArray(values));
  EXPECT_EQ(releases, 1);

  tessera_fault* fault = nullptr;
  tessera_profiler* profiler = nullptr;
  const tessera_fault_options options = {sizeof(options), nullptr, TESSERA_FAULT_COPY, 0, 0};
  ASSERT_OK(Taken(tessera_fault_inject(context_, &options, &fault)));
  ASSERT_OK(Taken(tessera_profiler_start(context_, 100, &profiler)));
  EXPECT_FAILS(Taken(tessera_tensor_to(x_, "GPU:1", &out_)), kInternal, "injected");
  EXPECT_OK(Taken(tessera_profiler_save(profiler, tessera::WriteFile("trace", "").c_str())));
  tessera_fault_free(fault);
  tessera_profiler_free(profiler);
}

TEST_F(CAbi, JoinsTheJobThatLaunchedIt) {
  if (std::getenv("WORLD_SIZE") == nullptr) {
    const std::string port = "TESSERA_PORT=" + std::to_string(tessera::FreePort());
    const auto start = [&](const std::string& rank) {
      return tessera::StartThisTest(
          {port, "TESSERA_LAUNCHER=tessera", "WORLD_SIZE=2", "RANK=" + rank, "LOCAL_RANK=" + rank});
    };
    for (const tessera::Process& rank : {start("0"), start("1")}) tessera::ExpectToPass(rank);
    return;
  }
  int32_t rank = 0;
  tessera_collective_options options = {};
  options.size = sizeof(options);
  ASSERT_OK(Taken(tessera_join_job(context_, &rank, &options.group_size)));
  ASSERT_OK(Taken(tessera_collective(context_, x_, &options, &out_)));
  EXPECT_THAT(ReadAndFree(out_), testing::ElementsAre(2, 4, 6, 8));
}

// Calls a function with zero for every argument.
template <typename... Parameters>
void ExpectToRefuseNulls(tessera_status* (*function)(Parameters...)) {
  EXPECT_FAILS(Taken(function(Parameters{}...)), kInvalidArgument, "is null");
}

TEST_F(CAbi, NullHandlesAreErrors) {
  [](auto... functions) {
    (ExpectToRefuseNulls(functions), ...);
  }(tessera_context_create, tessera_reconfigure, tessera_sync, tessera_trim,
    tessera_describe_machine, tessera_device_count, tessera_device_get, tessera_device_stat,
    tessera_stats_report, tessera_tensor_create, tessera_tensor_get_info, tessera_tensor_read,
    tessera_tensor_wait, tessera_tensor_to, tessera_attrs_create, tessera_attrs_set_bool,
    tessera_attrs_set_int, tessera_attrs_set_float, tessera_attrs_set_dtype, tessera_attrs_set_ints,
    tessera_attrs_set_floats, tessera_attrs_set_string, tessera_execute, tessera_collective,
    tessera_abort_group, tessera_join_job, tessera_stream_lend, tessera_stream_get,
    tessera_allocator_create, tessera_allocate, tessera_deallocate, tessera_allocator_get_callbacks,
    tessera_allocator_for_torch, tessera_tensor_wrap, tessera_tensor_from_dlpack,
    tessera_tensor_to_dlpack, tessera_fault_inject, tessera_fault_times_fired,
    tessera_profiler_start, tessera_profiler_save);
  tessera_context_free(nullptr), tessera_tensor_free(nullptr), tessera_stream_free(nullptr),
      tessera_text_free(nullptr);
}

TEST_F(CAbi, WrongArgumentsAreErrors) {
  const float value = 0;
  EXPECT_FAILS(Taken(tessera_sync(reinterpret_cast<tessera_context*>(x_), nullptr)),
               kInvalidArgument, "tessera_sync", "`context`", "another type");
  EXPECT_FAILS(Taken(tessera_tensor_create(context_, "a", 256, dims_, 0, &value, 4, &out_)),
               kInvalidArgument, "dtype 256");
  EXPECT_FAILS(Taken(tessera_tensor_create(context_, "a", 0, dims_, 2, &value, 4, &out_)),
               kInvalidArgument, "16 bytes");
  EXPECT_FAILS(Taken(tessera_tensor_create(context_, "a", 0, dims_, SIZE_MAX, &value, 4, &out_)),
               kInvalidArgument, "rank");
  EXPECT_FAILS(Taken(tessera_tensor_create(context_, "a", 0, nullptr, 0, nullptr, 4, &out_)),
               kInvalidArgument, "null");
  EXPECT_FAILS(Taken(tessera_tensor_read(x_, nullptr, 16)), kInvalidArgument, "room for 0");
  EXPECT_FAILS(Taken(tessera_reconfigure(context_, "{\"devises\": []}")), kInvalidArgument,
               "\"devices\"");

  struct {
    tessera_collective_options known = {0, TESSERA_ALL_GATHER, 1, 0, 0, 0, 0, 0, 0};
    int64_t newer = 1;
  } options;
  EXPECT_FAILS(Taken(tessera_collective(context_, x_, &options.known, &out_)), kInvalidArgument,
               "sizeof");
  options.known.size = sizeof(options);
  EXPECT_FAILS(Taken(tessera_collective(context_, x_, &options.known, &out_)), kUnimplemented,
               "newer tessera");
  EXPECT_EQ(out_, nullptr);
  options.newer = 0;
  ASSERT_OK(Taken(tessera_collective(context_, x_, &options.known, &out_)));
  EXPECT_THAT(ReadAndFree(out_), testing::ElementsAre(1, 2, 3, 4));
}

}  // namespace
