#include "tessera/tests/stress/heap.h"
#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

class Endurance : public HardwareTest {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "A sanitizer has its own malloc.";
    HardwareTest::SetUp();
    if (!IsSkipped() && !HasFailure()) SplitEvenly(2);
  }

  // Each task of an emulated GPU crosses to another thread, so it gets a tenth of the work.
  int64_t Scaled(int64_t count) const {
    return GetParam() == Hardware::kEmulated ? count / 10 : count;
  }

  // The heap and the pools must be no larger at the end than after the first tenth.
  void ExpectFlatMemory(int64_t rounds, const std::function<void(int64_t)>& round) {
    size_t heap = 0;
    double reserved = 0;
    const auto reserved_now = [&] {
      return Stat(0, "reserved_bytes.all.current") + Stat(1, "reserved_bytes.all.current");
    };
    for (int64_t i = 0; i < rounds; ++i) {
      round(i);
      if (i != rounds / 10) continue;
      ASSERT_OK(context_->Sync());
      reserved = reserved_now();
      heap = HeapBytes();
    }
    ASSERT_OK(context_->Sync());
    EXPECT_EQ(reserved_now(), reserved);
    EXPECT_LT(HeapBytes(), heap + MiB(1));
  }
};
TESSERA_ON_ALL_DEVICES(Endurance);

TEST_P(Endurance, TenMillionOpsTakeFlatMemory) {
  const Tensor one = On(0, {int64_t{1}, int64_t{1}});
  Tensor count = ZerosLike(one);
  const int64_t rounds = Scaled(10'000'000) / 4;
  ExpectFlatMemory(rounds, [&](int64_t i) {
    count = Maximum(count + one, Sum(one) * 0);
    if (i % 100 == 0) count = count.To(Name(1)).To(Name(0));
  });
  EXPECT_EQ(Values(count), Doubles(2, rounds));
}

TEST_P(Endurance, AMillionCollectivesTakeFlatMemory) {
  const Tensor one = On(0, int64_t{1});
  Tensor count = On(1, int64_t{0});
  const int64_t rounds = Scaled(1'000'000);
  ExpectFlatMemory(rounds, [&](int64_t i) {
    const AllReduceOptions options = {.group_size = 2, .instance_key = static_cast<int>(i)};
    count = AllReduce(count, options);
    static_cast<void>(AllReduce(one, options));
  });
  EXPECT_EQ(Values(count), Doubles(1, rounds));
}

}  // namespace
}  // namespace tessera
