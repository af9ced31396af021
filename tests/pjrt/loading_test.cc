// Naming a plug-in, and the devices that it then gives.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "absl/cleanup/cleanup.h"
#include "tessera/base/text_file.h"
#include "tessera/capi/tessera.h"
#include "tessera/tests/pjrt/watched.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

using testing::HasSubstr;

absl::Status Load(const Plugin& plugin, const char* flaw = "") {
  setenv("TESSERA_TEST_FLAW", flaw, 1);
  const absl::Cleanup restore = [] { unsetenv("TESSERA_TEST_FLAW"); };
  Context context(Emulated(0));
  const absl::Status status = context.Configure(Config{.plugins = {plugin}});
  EXPECT_EQ(context.ListPhysicalDevices().size() > 1, status.ok());
  return status;
}

TEST(Loading, ABadLibraryGetsAClearError) {
  EXPECT_FAILS(Load({"TPU", "absent.so"}), kInvalidArgument, "TPU", "absent.so", "Give the path");
  EXPECT_FAILS(Load({"TPU", ""}), kInvalidArgument, "no path");
  EXPECT_FAILS(Load({"TPU", WriteFile("text.so", "hello")}), kInvalidArgument, "cannot load");
  const std::string cut = internal::ReadFile(kWatchedPath).value().substr(0, 5000);
  EXPECT_FAILS(Load({"TPU", WriteFile("cut.so", cut)}), kInvalidArgument, "cut.so", "cut short");
  Dl_info libc = {};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc), 0);
  EXPECT_FAILS(Load({"TPU", libc.dli_fname}), kInvalidArgument, "no PJRT plug-in", "GetPjrtApi");
  const Plugin watched = {"TPU", kWatchedPath};
  EXPECT_FAILS(Load(watched, "old"), kInvalidArgument, "version 0.23", "Use a plug-in with 0.");
  EXPECT_FAILS(Load(watched, "next"), kInvalidArgument, "version 1.");
  EXPECT_FAILS(Load(watched, "short"), kInvalidArgument, "lacks PJRT_Buffer_Destroy");
  EXPECT_FAILS(Load(watched, "gap"), kInvalidArgument, "lacks PJRT_Event_Await");
  EXPECT_FAILS(Load(watched, "null"), kInvalidArgument, "no table");
  for (const char* type : {"", "tpu", "GPU", "CPU"}) {
    EXPECT_FAILS(Load({type, kWatchedPath}), kInvalidArgument, "type");
  }
  EXPECT_FAILS(Load({"TPU", kWatchedPath, {{"cpu_device_count", "0"}}}), kInvalidArgument,
               "Give 1");
  EXPECT_OK(Load(watched));
}

TEST(Loading, OptionsKeepTheirTypesAndNothingIsPreallocatedUnasked) {
  ASSERT_OK(Load({"TPU", kWatchedPath, {{"a", "true"}, {"b", "-3"}, {"c", "0.5"}, {"d", "bfc"}}}));
  EXPECT_EQ(WatchedOptions(), "a=yes b=-3 c=0.500000 d='bfc' preallocate=no ");
  ASSERT_OK(Load({"TPU", kWatchedPath, {{"preallocate", "true"}}}));
  EXPECT_EQ(WatchedOptions(), "preallocate=yes ");
  ASSERT_OK(Load({"TPU", kWatchedPath, {{"e", "1"}}}, "strict"));
  EXPECT_EQ(WatchedOptions(), "e=1 ");
}

TEST(Loading, AConfigFileNamesPlugins) {
  const Config expected = {.plugins = {{"TPU", "a.so", {{"n", "8"}, {"on", "true"}, {"s", "x"}}}}};
  const char* json = R"({"plugins": [
      {"type": "TPU", "path": "a.so", "options": {"n": 8, "on": true, "s": "x"}}]})";
  EXPECT_EQ(ParseConfig(json).value(), expected);
  EXPECT_EQ(ParseConfig(ConfigToJson(expected)).value(), expected);
  const char* text = R"(plugins { type: "TPU" path: "a.so" options { key: "n" value: "8" }
      options { key: "on" value: "true" } options { key: "s" value: "x" } })";
  EXPECT_EQ(ParseConfig(text).value(), expected);
  EXPECT_FAILS(ParseConfig(R"({"plugins": [{"type": "TPU"}]})"), kInvalidArgument, "path");
  EXPECT_FAILS(ParseConfig(R"({"plugins": [{"options": {"n": [1]}}]})"), kInvalidArgument, "\"n\"");
}

TEST(Loading, DevicesAreListedAndHiddenButNeitherSplitNorGrown) {
  Context context(Emulated());
  ASSERT_OK(context.Configure(EightTpus()));
  EXPECT_EQ(context.AutoDeviceCount("TPU"), 8);
  EXPECT_EQ(context.ListPhysicalDevices("TPU")[3].name, "/physical_device:TPU:3");
  EXPECT_EQ(context.ListPhysicalDevices("TPU")[3].memory_bytes, GiB(1));
  EXPECT_FAILS(context.SetVirtualDeviceConfiguration("TPU:0", {{MiB(8)}}), kUnimplemented,
               "plug-in");
  EXPECT_FAILS(context.SetMemoryGrowth("TPU:0", true), kInvalidArgument, "plug-in");
  Config growing = EightTpus();
  growing.devices = {{.name = "TPU:*", .memory_growth = false}};
  EXPECT_FAILS(context.Configure(growing), kInvalidArgument, "plug-in");

  // A rejected config loses none of the plug-ins.
  EXPECT_FAILS(context.Configure(Config{.devices = {{"GPU:7"}}}), kNotFound, "GPU:7");
  ASSERT_OK(context.SetVisibleDevices({"TPU:2", "TPU:5"}, "TPU"));
  ASSERT_OK(context.SetVirtualDeviceConfiguration("GPU:0", {{MiB(8)}, {MiB(8)}}));
  const std::vector<LogicalDevice> logical = context.ListLogicalDevices("TPU").value();
  ASSERT_EQ(logical.size(), 2);
  EXPECT_EQ(logical[1].name, "/device:TPU:1");
  EXPECT_EQ(logical[1].physical_device, "/physical_device:TPU:5");
  EXPECT_EQ(Values(Constant(context, {1.F, 2.F}).To("GPU:1").To("TPU:1") * 2), Doubles({2, 4}));

  EXPECT_FAILS(context.Reconfigure({}), kFailedPrecondition, "plug-ins");
  EXPECT_OK(context.Reconfigure(EightTpus()));
  EXPECT_EQ(context.ListLogicalDevices("TPU")->size(), 8);
}

TEST(Loading, AForkedChildIsRefused) {
  Context context(Emulated(0));
  ASSERT_OK(context.Configure(EightTpus()));
  const pid_t child = fork();
  if (child == 0) {
    const bool own_is_refused = absl::IsFailedPrecondition(Context().Configure(EightTpus()));
    _exit(own_is_refused && absl::IsFailedPrecondition(context.Initialize()) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Loading, TheCInterfaceTakesTheSameConfig) {
  const std::string config = ConfigToJson(EightTpus());
  tessera_context_options options = {};
  options.size = sizeof(options);
  options.config = config.c_str();
  tessera_context* context = nullptr;
  ASSERT_EQ(tessera_context_create(&options, &context), nullptr);
  size_t count = 0;
  ASSERT_EQ(tessera_device_count(context, "TPU", &count), nullptr);
  EXPECT_EQ(count, 8);
  tessera_context_free(context);
}

Outcome RunCommand(std::vector<std::string> words) {
  words.insert(words.begin(), "cli/tessera");
  return Process(words, {"CUDA_VISIBLE_DEVICES=", "TESSERA_REGISTRY=/nonexistent"}).Wait();
}

TEST(Loading, TheCommandListsPlansAndChecksThem) {
  const std::string flag = std::string("--plugin=XLA_GPU=") + kWatchedPath + ",cpu_device_count=3";
  EXPECT_THAT(RunCommand({"devices", flag}).out, HasSubstr("/physical_device:XLA_GPU:2"));
  EXPECT_THAT(RunCommand({"stats", "--csv", flag}).out, HasSubstr("avg. free memory (MB),1024"));
  const auto checked = nlohmann::json::parse(RunCommand({"check", "--json", flag}).out);
  EXPECT_EQ(checked["all_reduce"][1]["type"], "XLA_GPU");
  EXPECT_EQ(checked["all_reduce"][1]["members"], 3);

  const std::string machine =
      WriteFile("machine.json", RunCommand({"devices", "--json", flag}).out);
  const Outcome planned = RunCommand(
      {"plan", "--machine", machine, "--plugin=XLA_GPU=absent.so", "--visible=XLA_GPU:1"});
  EXPECT_THAT(planned.out, HasSubstr("/physical_device:XLA_GPU:1"));
  EXPECT_THAT(planned.out, testing::Not(HasSubstr("XLA_GPU:2")));
  for (const char* split : {"--split=XLA_GPU:0=1GiB", "--split=XLA_GPU:0=2"}) {
    EXPECT_THAT(RunCommand({"plan", "--machine", machine, split}).err,
                HasSubstr("its plug-in manages"));
  }
  for (const char* bad : {"--plugin=XLA_GPU", "--plugin=XLA_GPU=absent.so", "--plugin=A=b,c"}) {
    EXPECT_EQ(RunCommand({"devices", bad}).exit_status, 2) << bad;
  }
}

}  // namespace
}  // namespace tessera
