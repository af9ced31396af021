// The limits of docs/limits.md.
#include <sys/resource.h>

#include <cstdlib>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"
#include "tessera/train.h"

namespace tessera {
namespace {

std::string Repeat(const std::string& text, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

std::string JsonList(const std::string& key, const std::string& item, size_t count) {
  return "{\"" + key + "\": [" + Repeat(item + ",", count) + "]}";
}

std::string SafetensorsFile(const std::string& header, uint64_t claimed) {
  return WriteFile("big.safetensors", std::string(reinterpret_cast<char*>(&claimed), 8) + header);
}

// Runs the test again in a process that is killed if it takes much memory or processor time.
bool IsCapped() {
  if (kSanitized) return true;  // A sanitizer's shadow memory fits no cap.
  if (std::getenv("CAPPED") == nullptr) {
    ExpectToPass(StartThisTest({"CAPPED=1"}));
    return false;
  }
  const rlimit memory = {MiB(256), MiB(256)};
  const rlimit seconds = {30, 30};
  EXPECT_EQ(setrlimit(RLIMIT_DATA, &memory) | setrlimit(RLIMIT_CPU, &seconds), 0);
  return true;
}

TEST(Limits, RefuseConfigsPastThem) {
  if (!IsCapped()) return;
  const std::pair<std::string, const char*> cases[] = {
      {Repeat(" ", MiB(4) + 1), "limit of 4 MiB"},
      {Repeat("[", MiB(4)), "nest more than 64"},
      {JsonList("devices", "{}", 1'000'000), "keys and values"},
      {Repeat("devices{}", 400'000), "keys and values"},
      {JsonList("devices", R"({"name":"CPU:0"})", 4097), "more than 4096 entries"},
      {"devices{name:'CPU:0'" + Repeat(" virtual_devices{cores:'0-8191'}", 50'000) + "}",
       "more than 4096 virtual"},
      {"devices{name:'GPU:8192'}", "not a physical device's name"}};
  for (const auto& [text, words] : cases) EXPECT_FAILS(ParseConfig(text), kInvalidArgument, words);
  EXPECT_FAILS(LoadConfig("/dev/zero"), kInvalidArgument, "limit of 4 MiB");
  EXPECT_FAILS(LoadMachine(WriteFile("m.json", JsonList("physical_devices", "{}", 4097))),
               kInvalidArgument, "more than 4096 physical");
  EXPECT_FAILS(TfConfig::Parse(Repeat("a{", 100'000), TfConfig::Format::kText), kInvalidArgument,
               "\"a\"");
  EXPECT_FAILS(TfConfig::Parse(Repeat("\x38\x01", MiB(1)), TfConfig::Format::kBinary),
               kInvalidArgument, "limit of 1 MiB");
}

TEST(Limits, RefuseTooManyDevices) {
  if (!IsCapped()) return;
  Context context(Emulated(1024));
  const std::vector<VirtualDevice> slices(1024, {.memory_limit = MiB(2)});
  EXPECT_FAILS(context.Configure({{{.name = "GPU:*", .virtual_devices = slices}}}),
               kInvalidArgument, "more than 4096 virtual");
  EXPECT_FAILS(context.Configure(TfConfig{.num_virtual_devices_per_gpu = 1024}), kInvalidArgument,
               "more than 4096 virtual");
  EXPECT_FAILS(context.EnsureVirtualCpus(1025), kInvalidArgument, "1 to 1024");
  EXPECT_FAILS(DetectCluster({{"TORCHELASTIC_RUN_ID", "x"},
                              {"RANK", "0"},
                              {"LOCAL_RANK", "0"},
                              {"WORLD_SIZE", "65537"}},
                             "host"),
               kInvalidArgument, "65536");
}

TEST(Limits, RefuseDataFilesPastThem) {
  if (!IsCapped()) return;
  Context context(Emulated(0));
  const std::pair<std::string, const char*> headers[] = {
      {Repeat("[", MiB(16)), "nest more than 64"},
      {"[" + Repeat("{},", 5'000'000), "keys and values"},
      {R"({"x":{"dtype":"U8","shape":[1,1,1,1,1,1,1,1,0],"data_offsets":[0,0]}})",
       "more than 8 dimensions"}};
  for (const auto& [header, words] : headers)
    EXPECT_FAILS(LoadSafetensors(context, SafetensorsFile(header, header.size())), kInvalidArgument,
                 words);
  EXPECT_FAILS(LoadSafetensors(context, SafetensorsFile("", MiB(16) + 1)), kDataLoss,
               "limit is 16 MiB");
  const auto idx = [&](char rank, const std::string& sizes) {
    return LoadIdx(context, WriteFile("idx", std::string{0, 0, 8, rank} + sizes));
  };
  EXPECT_FAILS(idx(2, std::string("\0\x10\0\0\0\x10\0\0", 8)), kInvalidArgument, "over 4 GiB");
  EXPECT_FAILS(idx(1, "\xFF\xFF\xFF\xFF"), kDataLoss, "truncated");
  EXPECT_FAILS(idx(9, std::string(36, 0)), kInvalidArgument, "more than 8 dimensions");
}

// Each of these takes minutes if a list is searched, or a line is copied, for each item.
TEST(Limits, AdmitTheLargestInputsWithinThem) {
  if (kSanitized) GTEST_SKIP() << "It only checks sizes, at great length.";
  if (!IsCapped()) return;
  const std::string cores = Repeat("0-8191,", 500'000) + "0";
  EXPECT_EQ(ParseConfig(R"({"devices":[{"name":"CPU:0","virtual_devices":[{"cores":")" + cores +
                        "\"}]}]}")
                .value()
                .devices[0]
                .virtual_devices[0]
                .cores.size(),
            8192);
  EXPECT_FAILS(ParseConfig(Repeat("device_policy: 1 ", 240'000)), kInvalidArgument,
               "multiple times");
  Context context(Emulated(1024));
  EXPECT_OK(context.Configure(
      ParseConfig(JsonList("devices", R"({"name":"GPU:0-1023"})", 4096)).value()));

  std::string hosts;
  for (int i = 0; i < 300'000; ++i) hosts += "h" + std::to_string(i) + "\n";
  const Environment job = {{"LSB_JOBID", "1"},
                           {"LSB_DJOB_RANKFILE", WriteFile("hosts", hosts)},
                           {"JSM_NAMESPACE_RANK", "0"},
                           {"JSM_NAMESPACE_LOCAL_RANK", "0"},
                           {"JSM_NAMESPACE_SIZE", "2"}};
  EXPECT_EQ(DetectCluster(job, "h7").value().node_rank, 6);
}

}  // namespace
}  // namespace tessera
