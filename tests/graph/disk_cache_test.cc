#include "tessera/graph/codegen/disk_cache.h"

#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "tessera/tests/support/matchers.h"

namespace tessera::internal {
namespace {

namespace fs = std::filesystem;

class KernelsOnDisk : public testing::Test {
 protected:
  KernelsOnDisk() { fs::remove_all(folder_); }

  fs::path OnlyFile() const { return *fs::directory_iterator(folder_); }

  const fs::path folder_ = fs::path(testing::TempDir()) / "kernels_on_disk";
  const DiskCache cache_{folder_, 1000};
};

TEST_F(KernelsOnDisk, AreFoundAgainUnlessAnyByteIsDamaged) {
  cache_.Store("key", "machine code");
  EXPECT_EQ(DiskCache(folder_, 1000).Find("key"), "machine code");
  EXPECT_EQ(cache_.Find("other key"), std::nullopt);
  const auto bytes = static_cast<int>(fs::file_size(OnlyFile()));
  for (int at = 0; at < bytes; ++at) {
    std::fstream(OnlyFile()).seekp(at).put('?');
    EXPECT_EQ(cache_.Find("key"), std::nullopt) << at;
    cache_.Store("key", "machine code");
    fs::resize_file(OnlyFile(), at);
    EXPECT_EQ(cache_.Find("key"), std::nullopt) << at;
    cache_.Store("key", "machine code");
  }
  const fs::path file = OnlyFile();
  fs::remove(file);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  EXPECT_EQ(cache_.Find("key"), std::nullopt);
}

TEST_F(KernelsOnDisk, KeepWithinTheBoundWhatWasUsedLast) {
  cache_.Store("old", std::string(400, 'a'));
  const fs::path draft = OnlyFile().string() + ".1.partial";
  std::ofstream(draft) << std::string(400, 'd');
  cache_.Store("used", std::string(400, 'b'));
  std::ofstream(folder_ / "notes.kernel") << std::string(2000, 'n');
  for (const fs::path& file : fs::directory_iterator(folder_)) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  cache_.Store("new", std::string(400, 'c'));
  EXPECT_TRUE(cache_.Find("used"));
  cache_.Trim();
  EXPECT_TRUE(cache_.Find("used") && cache_.Find("new"));
  EXPECT_FALSE(cache_.Find("old") || fs::exists(draft));
  EXPECT_TRUE(fs::exists(folder_ / "notes.kernel"));
}

TEST_F(KernelsOnDisk, AreWholeWhileOthersWriteThem) {
  const std::string code(500, 'c');
  const auto use = [&] {
    for (int turn = 0; turn < 20; ++turn) {
      cache_.Store("key", code);
      EXPECT_EQ(cache_.Find("key"), code);
    }
  };
  const std::jthread other(use);
  use();
}

TEST_F(KernelsOnDisk, AreLeftOutWhereNothingCanBeWritten) {
  const DiskCache cache("/proc/kernels", 1000);
  cache.Store("key", "machine code");
  cache.Trim();
  EXPECT_EQ(cache.Find("key"), std::nullopt);
}

}  // namespace
}  // namespace tessera::internal
