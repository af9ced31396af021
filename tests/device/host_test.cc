#include <filesystem>

#include "tessera/device/cpu/cgroup.h"
#include "tessera/device/cpu/host_load.h"
#include "tessera/device/cpu/thread_pool.h"
#include "tessera/tests/support/matchers.h"
#include "tessera/tests/support/process.h"

namespace tessera::internal {
namespace {

// Writes a tree of files, and returns its root.
std::string Tree(const std::string& name, const std::map<std::string, std::string>& files) {
  for (const auto& [path, text] : files) WriteFile(name + path, text);
  return std::filesystem::path(WriteFile(name + "/root", "")).parent_path();
}

TEST(Cgroup, V2TakesTheLeastOverAncestors) {
  const CgroupLimits limits = ReadCgroupLimits(Tree(
      "v2",
      {{"/proc/self/cgroup", "0::/pod/app\n"},
       {"/proc/self/mountinfo", "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
       {"/sys/fs/cgroup/pod/cpu.max", "150000 100000\n"},
       {"/sys/fs/cgroup/pod/memory.max", "max\n"},
       {"/sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"},
       {"/sys/fs/cgroup/pod/app/memory.max", "4096\n"}}));
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(Cgroup, V1InAContainerMixesWithV2) {
  const CgroupLimits limits = ReadCgroupLimits(
      Tree("mixed", {{"/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n"},
                     {"/proc/self/mountinfo",
                      "30 1 0:26 / /cg/unified rw - cgroup2 cgroup2 rw\n"
                      "31 1 0:27 /docker/abc /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"},
                     {"/cg/unified/memory.max", "8192\n"},
                     {"/cg/cpu/cpu.cfs_quota_us", "300000\n"},
                     {"/cg/cpu/cpu.cfs_period_us", "100000\n"}}));
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory_bytes, 8192);
  EXPECT_EQ(ReadCgroupLimits(Tree("none", {})).cpus, std::nullopt);
}

TEST(HostLoad, ReportsWhatIsKnownAndNothingElse) {
  HostLoad load(Tree("proc", {{"/stat", "cpu  10 0 10 80 0 0 0 0 0 0\n"},
                              {"/meminfo", "MemTotal:  1000 kB\nMemAvailable:  250 kB\n"}}));
  EXPECT_EQ(load.Read(), (DeviceStats{{"cpu_vm_percent", 75}}));
  WriteFile("proc/stat", "cpu  30 0 15 150 5 0 0 0 0 0\n");
  EXPECT_EQ(load.Read().at("cpu_percent"), 25);
}

TEST(ThreadPool, CoversEachRangeOnceForConcurrentCallers) {
  ThreadPool pool(3, {});
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int count = 1; count < 400; count += 7) {
        std::vector<int> visits(count);
        pool.ParallelFor(count, 2, [&](int64_t begin, int64_t end) {
          for (; begin < end; ++begin) ++visits[begin];
        });
        EXPECT_EQ(visits, std::vector(count, 1));
      }
    });
  }
}

TEST(ThreadPool, GivesTheCallerAnExceptionFromAnyPiece) {
  ThreadPool pool(3, {});
  for (int64_t bad = 0; bad < 3; ++bad) {
    const auto body = [&](int64_t begin, int64_t) {
      if (begin == bad) throw std::bad_alloc();
    };
    EXPECT_THROW(pool.ParallelFor(3, 1, body), std::bad_alloc);
  }
  std::atomic<int> pieces = 0;
  pool.ParallelFor(3, 1, [&](int64_t, int64_t) { ++pieces; });
  EXPECT_EQ(pieces, 3);
}

}  // namespace
}  // namespace tessera::internal
